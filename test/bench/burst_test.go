//go:build bench

package bench

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

// stagger is how much later each server's load starts than the one before. On a
// small host, one that boots 15 workers would otherwise slow the boots of the rest.
const stagger = 4 * time.Second

func TestBurst(t *testing.T) {
	testbed.Need(t, burstNeeds())
	second, err := chosenTrace(onOffTrace())
	if err != nil {
		t.Fatal(err)
	}
	measure := func(name string, tr trace) {
		// The inner subtest is parallel, and the outer one keeps the loads apart.
		t.Run(name, func(t *testing.T) {
			t.Run("all", func(t *testing.T) { testbed.Run(t, func(b *testbed.Bed) { measureBurst(t, b, name, tr) }) })
		})
	}
	measure("step", stepTrace())
	measure("on-off", second)
}

func measureBurst(t *testing.T, b *testbed.Bed, name string, tr trace) {
	loads := startBurstServers(t, b)
	outcomes := make([]outcome, len(loads))
	start := time.Now().Add(time.Second)
	var running sync.WaitGroup
	for i, l := range loads {
		l.trace, l.start = tr, start.Add(time.Duration(i)*stagger)
		running.Go(func() { outcomes[i] = l.drive(t.Context()) })
	}
	running.Wait()
	logHostLoad(t)

	of := map[burstServer]outcome{}
	for i, c := range burstServers {
		of[c] = outcomes[i]
		t.Logf("%-15s %s", c.name, of[c])
		if of[c].copies.peak == 0 {
			t.Errorf("no process of %s maps %s, so its copies went uncounted", c.name, loads[i].appFile)
		}
	}
	t.Logf("%s changed its target %d times", scalwsDemand.name, len(b.Entries(scalwsDemand.name+"/sleeper", "applied")))
	plain, standby := of[scalwsDemand], of[scalwsStandby]
	goal(t, plain.failed == 0, "demand: %d failed (goal: none)", plain.failed)
	for _, peer := range []burstServer{passenger, uwsgiBusyness} {
		goal(t, plain.latePct < of[peer].latePct, "demand: %.2f %% late (goal: under %s's %.2f)", plain.latePct, peer.name, of[peer].latePct)
	}
	goal(t, plain.copies.mean < of[uwsgiBusyness].copies.mean, "demand: %.2f mean copies (goal: under %s's %.2f)",
		plain.copies.mean, uwsgiBusyness.name, of[uwsgiBusyness].copies.mean)
	goal(t, standby.latePct < min(0.5, of[uwsgiPrefork].latePct), "standby: %.2f %% late (goal: under 0.5, and under %s's %.2f)",
		standby.latePct, uwsgiPrefork.name, of[uwsgiPrefork].latePct)

	chart, err := filepath.Abs("../../bin/burst-" + name + ".svg")
	b.Must(err)
	b.Must(os.MkdirAll(filepath.Dir(chart), 0o755))
	b.Must(os.WriteFile(chart, []byte(burstChart(name, tr, outcomes)), 0o644))
	t.Logf("the chart is %s", chart)
}
