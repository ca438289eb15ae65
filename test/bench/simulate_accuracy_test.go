//go:build bench

package bench

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

var targetTracking = scaled("target-tracking", "{type: target-tracking}", time.Second)

func TestSimulationAccuracy(t *testing.T) {
	step := func(length time.Duration) func() (trace, error) {
		return func() (trace, error) { return chosenTrace(stepTrace(length)) }
	}
	for _, c := range []struct {
		name     string
		workload workload
		server   scalws
		trace    func() (trace, error)
	}{
		{"storefront", storefront, scalwsDemand, step(70 * time.Second)},
		{"storefront-preload", storefront, scalwsPreload, step(70 * time.Second)},
		{"cpu-django", cpuBoundStorefront, scalwsDemand, cpuBoundTrace},
		{"cpu-node", cruncher, scalwsByCPU, cpuBoundTrace},
		{"sleeper-demand", sleeper, scalwsDemand, step(90 * time.Second)},
		{"sleeper-target-tracking-1s", sleeper, targetTracking, step(90 * time.Second)},
		{"sleeper-target-tracking-10s", sleeper, scaled("target-tracking", targetTracking.scaling, 10*time.Second), step(90 * time.Second)},
		{"sleeper-threshold", sleeper, scaled("threshold", "{type: threshold}", 10*time.Second), step(90 * time.Second)},
	} {
		t.Run(c.name, func(t *testing.T) {
			testbed.Need(t, c.workload.needs())
			tr, err := c.trace()
			if err != nil {
				t.Fatal(err)
			}
			runs := repeat(t, func(t *testing.T, b *testbed.Bed) accuracy { return measureAccuracy(t, b, c.server, c.workload, tr) })
			if len(runs) == 0 {
				return
			}
			logHostLoad(t)
			workers := medianOf(runs, func(a accuracy) float64 { return 100 * (a.Simulated.MeanWorkers/a.Live.MeanWorkers - 1) })
			late := medianOf(runs, func(a accuracy) float64 { return a.Simulated.LatePct - a.Live.LatePct })
			goal(t, math.Abs(workers) <= 15, "mean workers differ by %+.1f %%, the median of %d (goal: within 15)", workers, len(runs))
			goal(t, math.Abs(late) <= 5, "late shares differ by %+.1f points, the median of %d (goal: within 5)", late, len(runs))
		})
	}
}

// An accuracy is a live run beside its simulations.
type accuracy struct {
	Live    outcome
	Changes int
	Flags   []string
	// The simulator spreads a bucket's requests in its own way. SameArrivals tells that luck from a fault of the model.
	Simulated, SameArrivals forecast
}

func (a accuracy) String() string {
	return fmt.Sprintf("\nlive:      %s, %d changes\nmeasured:  %s\nsimulated: %s\nsimulated on the live run's very arrivals: %s",
		a.Live, a.Changes, strings.Join(a.Flags, " "), a.Simulated, a.SameArrivals)
}

func measureAccuracy(t *testing.T, b *testbed.Bed, s scalws, w workload, tr trace) accuracy {
	live, times := runLive(t, b, s, w, tr)
	flags, err := times.flags(!s.preload)
	b.Must(err)
	a := accuracy{Live: live, Changes: len(b.Entries(workloadID, "applied", "rolled_back")), Flags: flags}
	a.Simulated, _ = simulate(b, b.WriteFile("trace.csv", tr.csv()), live.Requests, flags...)
	a.SameArrivals, _ = simulate(b, b.WriteFile("arrivals.csv", tr.pinned(arrivalSeed).csv()), live.Requests, flags...)
	return a
}

func runLive(t *testing.T, b *testbed.Bed, s scalws, w workload, tr trace) (outcome, *timings) {
	m, times := s.launch(b, w), &timings{}
	b.WaitApp(workloadID, "has a ready worker", func(app admin.App) bool {
		times.observe(app)
		return app.Ready == 1
	})
	// The agent's windows end at multiples of the interval, and a simulation's first begins with its trace.
	start := time.Now().Truncate(s.interval).Add(s.interval)
	ended := make(chan outcome, 1)
	go func() { ended <- play(t.Context(), m, tr, start) }()
	for {
		select {
		case <-time.After(times.pause()):
			times.observe(b.App(workloadID))
		case live := <-ended:
			return live, times
		}
	}
}
