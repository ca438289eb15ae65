//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

// A setup is what `scalwsctl tune --json` says of some settings.
type setup struct {
	forecast
	MemoryMiB float64 `json:"memory_mib"`
	Workers   string
	Preload   bool
}

type advice struct {
	Verdict   string
	Suggested *setup
}

func tune(b *testbed.Bed, flags ...string) (a advice, _ cost) {
	output, c, err := runCosted(b.Command(b.Binary("scalwsctl"), append([]string{"tune", workloadID, "--config", b.ConfigFile, "--json"}, flags...)...))
	b.Must(err)
	b.Must(json.Unmarshal([]byte(output), &a))
	return a, c
}

// A trial is a suggestion beside its live run.
type trial struct {
	Suggested setup
	Live      outcome
}

func (t trial) String() string {
	return fmt.Sprintf("\npreload: %t\n%spredicted: %.2f %% late, %.0f MiB, %.2f workers\nlive:      %s",
		t.Suggested.Preload, t.Suggested.Workers, t.Suggested.LatePct, t.Suggested.MemoryMiB, t.Suggested.MeanWorkers, t.Live)
}

// TestTuneAccuracy gives tune three steps, and only what the agent has measured of the app. It pastes the suggestion, and plays the third step.
func TestTuneAccuracy(t *testing.T) {
	testbed.Need(t, storefront.needs())
	step := stepTrace(60 * time.Second)
	three := trace{width: step.width, length: 3 * step.length}
	for start := time.Duration(0); start < three.length; start += step.length {
		for _, each := range step.buckets {
			three.buckets = append(three.buckets, bucket{start + each.start, each.requests})
		}
	}
	runs := repeat(t, func(t *testing.T, b *testbed.Bed) trial {
		today := scaled("today", "{type: threshold}", time.Second)
		today.min = 2
		m := today.start(t, b, storefront)
		play(t.Context(), m, steadyTrace(100*time.Millisecond, 5*time.Second), time.Now())
		found, _ := tune(b, "--trace", b.WriteFile("trace.csv", three.csv()))
		if found.Suggested == nil {
			t.Fatalf("the verdict is %s", found.Verdict)
		}
		today.preload = found.Suggested.Preload
		section := regexp.MustCompile(`(?m)^`).ReplaceAllString(found.Suggested.Workers, "        ")
		b.WriteConfig(regexp.MustCompile(`(?m)^ +workers: .*`).ReplaceAllLiteralString(today.config(storefront), section))
		b.Ctl("reload")
		b.WaitReady(workloadID, b.App(workloadID).Min)
		return trial{*found.Suggested, play(t.Context(), m.only(inTenantSlice), step, time.Now())}
	})
	if len(runs) == 0 {
		return
	}
	late := medianOf(runs, func(r trial) float64 { return r.Live.LatePct - r.Suggested.LatePct })
	memory := medianOf(runs, func(r trial) float64 { return 100 * (r.Live.MeanMiB/r.Suggested.MemoryMiB - 1) })
	goal(t, math.Abs(late) <= 5, "the live late share differs from the predicted one by %+.1f points, the median of %d (goal: within 5)", late, len(runs))
	goal(t, math.Abs(memory) <= 15, "the live memory differs from the predicted one by %+.1f %%, the median of %d (goal: within 15)", memory, len(runs))
}

// inTenantSlice leaves out scalwsd and the proxy, as tune does.
func inTenantSlice(pid int) bool { return strings.HasPrefix(path.Base(cgroupOf(pid)), "scalws-") }

func TestTuneSpeed(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		sleeper.install(b)
		b.WriteConfig(targetTracking.config(sleeper))
		flags := []string{"--service-time=100ms", "--request-cpu=10ms", "--cores=2", "--boot-time=1s", "--boot-cpu=1s"}
		day := writeDays(b, 1, csvRow)
		_, once := simulate(b, day, requestsADay, flags...)
		_, c := tune(b, slices.Concat(flags, []string{"--trace", day})...)
		goal(t, c.wall < time.Minute, "a day of a million requests: %s; %.0f times one simulation (goal: under a minute)", c, c.wall.Seconds()/once.wall.Seconds())
	})
}
