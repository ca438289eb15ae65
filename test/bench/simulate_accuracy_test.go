//go:build bench

package bench

import (
	"math"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// Each policy has an agent of its own, because an agent has one interval.
func TestSimulationAccuracy(t *testing.T) {
	testbed.Need(t, workloadNeeds())
	tr, err := chosenTrace(stepTrace())
	if err != nil {
		t.Fatal(err)
	}
	for i, s := range []setup{demand, targetTracking, targetTracking10s, threshold} {
		t.Run(s.name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				// A whole window apart, so that they do not boot their workers on the same cores at once.
				time.Sleep(time.Duration(i) * 10 * time.Second)
				live, times := runLive(t, b, s, tr)
				logHostLoad(t)
				t.Logf("live:      %s, %d changes", live, len(b.Entries(workloadID, "applied", "rolled_back")))
				if times.boots == 0 || times.requests == 0 {
					t.Fatalf("timed %d boots and %d requests; the simulation needs one of each", times.boots, times.requests)
				}
				t.Logf("measured:  service time %s, boot time %s (mean of %d)", times.service(), times.boot(), times.boots)
				f, _ := simulate(b, b.WriteFile("trace.csv", tr.csv()), live.requests, times.service(), times.boot())
				t.Logf("simulated: %s", f)
				// The simulator spreads a bucket in its own way. This tells that luck from a fault of the model.
				same, _ := simulate(b, b.WriteFile("arrivals.csv", tr.pinned(arrivalSeed).csv()), live.requests, times.service(), times.boot())
				t.Logf("simulated on the live run's very arrivals: %s", same)
				workers, late := 100*(f.MeanWorkers/live.copies.mean-1), f.LatePct-live.latePct
				goal(t, math.Abs(workers) <= 15, "mean workers differ by %+.1f %% (goal: within 15)", workers)
				goal(t, math.Abs(late) <= 5, "late shares differ by %+.1f points (goal: within 5)", late)
			})
		})
	}
}

// runLive plays a trace against the workload under scalws.
func runLive(t *testing.T, b *testbed.Bed, s setup, tr trace) (outcome, *timings) {
	l, times := load{trace: tr, address: workloadAddress, appFile: installWorkload(b, "sleeper")}, newTimings()
	b.Serve(s.config())
	b.WaitApp(workloadID, "has a ready worker", func(app admin.App) bool {
		times.observe(app)
		return app.Ready == 1
	})
	// The agent's windows end at multiples of the interval, and a simulation's first begins with its trace.
	l.start = time.Now().Truncate(s.interval).Add(s.interval)
	ended := make(chan outcome, 1)
	go func() { ended <- l.drive(t.Context()) }()
	for tick := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-tick:
			times.observe(b.App(workloadID))
		case live := <-ended:
			return live, times
		}
	}
}
