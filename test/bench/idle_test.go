//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	idleSlots = 5
	// idleSpan also holds one comparison of the units with systemd's list.
	idleWindows = 6
	idleSpan    = idleWindows * 10 * time.Second

	idleWorker = `use Socket;
socket(SERVER, AF_UNIX, SOCK_STREAM, 0) && bind(SERVER, pack_sockaddr_un($ENV{PORT})) && listen(SERVER, 16) or die $!;
while (accept(CLIENT, SERVER)) {
  while (<CLIENT>) { last if $_ eq "\r\n" }
  print CLIENT "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n";
  close CLIENT;
}
`
	idleApp = `      app%d:
        listen: 127.0.0.1:%d
        runtime: {type: exec, directory: "{{dir}}", command: [perl, idle.pl]}
        workers: {min: %d, max: 10, autoscale: auto, scaling: {type: %s}}
`
)

func TestIdle(t *testing.T) {
	testbed.Need(t, testbed.Program("perl", "perl-base"))
	t.Run("20 and 200 apps", func(t *testing.T) { testbed.Run(t, func(b *testbed.Bed) { measureIdle(t, b) }) })
	logHostLoad(t)
}

// idleCost is the agent's, with one run of scalwsctl status.
type idleCost struct{ corePct, megabytes, statusMs, writes, proxiesPct float64 }

func measureIdle(t *testing.T, b *testbed.Bed) {
	b.Patience = 5 * time.Minute
	b.WriteFile("idle.pl", idleWorker)
	policies := []string{"threshold", "demand"}
	agent := b.Serve(idleConfig(20, policies[0]))
	measure := func(apps int, policy string) idleCost {
		b.WriteConfig(idleConfig(apps, policy))
		b.Ctl("reload")
		awaitIdle(b, apps, policy)
		proxies := mainPIDs(b, "scalws_proxy*.service")
		if len(proxies) != apps {
			t.Fatalf("%d proxies run, want %d", len(proxies), apps)
		}
		before, proxiesBefore := cpuSpent(b, agent.PID()), cpuSpent(b, proxies...)
		writesBefore := procNumber(b, agent.PID(), "io", "syscw")
		time.Sleep(idleSpan)
		c := idleCost{corePct: 100 * (cpuSpent(b, agent.PID()) - before).Seconds() / idleSpan.Seconds(), megabytes: residentMB(b, agent.PID())}
		c.writes = (procNumber(b, agent.PID(), "io", "syscw") - writesBefore) / float64(apps*idleWindows)
		proxiesPct, proxiesMB := 100*(cpuSpent(b, proxies...)-proxiesBefore).Seconds()/idleSpan.Seconds(), 0.0
		for _, pid := range proxies {
			proxiesMB += procMB(b, pid, "smaps_rollup", "Pss")
		}
		agentMB := procMB(b, agent.PID(), "smaps_rollup", "Pss")
		var times []float64
		for range 11 {
			began := time.Now()
			b.Ctl("status")
			times = append(times, time.Since(began).Seconds()*1000)
		}
		c.statusMs, c.proxiesPct = median(times), proxiesPct
		t.Logf("        %d apps, %s: scalwsd %.2f %% of a core, %.1f MB; status %.0f ms; all proxies %.2f %% of a core, %.0f MB",
			apps, policy, c.corePct, c.megabytes, c.statusMs, proxiesPct, proxiesMB)
		t.Logf("        %d apps, %s: scalwsd and the proxies together %.2f %% of a core, %.0f MB of proportional set size",
			apps, policy, c.corePct+proxiesPct, agentMB+proxiesMB)
		return c
	}
	few := map[string]idleCost{}
	for _, policy := range policies {
		few[policy] = measure(20, policy)
	}
	for _, policy := range policies {
		c, base := measure(200, policy), few[policy]
		goal(t, c.corePct < 1, "%.2f %% of a core (goal: under 1 %%)", c.corePct)
		goal(t, c.proxiesPct < 1, "all proxies %.2f %% of a core (goal: under 1 %%)", c.proxiesPct)
		goal(t, c.megabytes < 60, "%.1f MB (goal: under 60 MB)", c.megabytes)
		goal(t, c.statusMs < 100, "status in %.0f ms (goal: under 100 ms)", c.statusMs)
		// A window takes one poll and one line of the recording. Any polling in between would add at least 10.
		goal(t, c.writes < 4, "%.1f writes for each app and window (goal: under 4, so no polling between windows)", c.writes)
		cpu, memory, status := c.corePct/base.corePct, c.megabytes/base.megabytes, c.statusMs/base.statusMs
		goal(t, max(cpu, memory, status) <= 12, "%.1f times the CPU of 20 apps, %.1f the memory, %.1f the time of status (goal: at most 12)", cpu, memory, status)
	}
}

func idleConfig(apps int, policy string) string {
	const appsPerTenant = 10
	var config strings.Builder
	config.WriteString("tenants:\n")
	for i := range apps {
		if i%appsPerTenant == 0 {
			fmt.Fprintf(&config, "  tenant%d:\n    apps:\n", i/appsPerTenant)
		}
		fmt.Fprintf(&config, idleApp, i, 10000+i, idleSlots, policy)
	}
	return config.String()
}

// awaitIdle waits until every app has its workers, and has closed a window with them since the call.
func awaitIdle(b *testbed.Bed, apps int, policy string) {
	began := time.Now()
	b.WaitFor("all apps are idle", func() bool {
		time.Sleep(time.Second) // asking is most of what the agent has to do
		idle := 0
		for _, app := range b.Status().Apps {
			if app.Policy == policy && app.Ready == idleSlots && app.Window != nil && app.Window.Ready == idleSlots && app.Window.Time.After(began) {
				idle++
			}
		}
		return idle == apps
	})
}
