//go:build bench

package bench

import (
	"runtime"
	"testing"
	"time"
)

var scalwsByCPU = scaled(scalwsDemand.name, "{type: demand, size_by: cpu}", 10*time.Second)

func TestCPUBound(t *testing.T) {
	t.Run("django", func(t *testing.T) { measureCPUBound(t, cpuBoundStorefront, scalwsDemand) })
	t.Run("node", func(t *testing.T) { measureCPUBound(t, cruncher, scalwsByCPU) })
}

func measureCPUBound(t *testing.T, w workload, demand scalws) {
	tr, err := cpuBoundTrace()
	if err != nil {
		t.Fatal(err)
	}
	cores := runtime.NumCPU()
	// On a large host, the maximum must not be what keeps the workers few.
	demand.max = max(demand.max, 2*cores)
	servers := []server{demand, fixed(cores), fixed(cores + 1), fixed(cores + 2)}
	c := compare(t, w, tr, servers)
	c.judge(t, "demand's peak workers", func(of []outcome) {
		goal(t, of[0].PeakWorkers <= float64(cores+2), "demand: a peak of %g workers (goal: at most %d cores + 2)", of[0].PeakWorkers, cores)
	}, demand)
	c.judge(t, "demand's late share", func(of []outcome) {
		best := min(of[1].LatePct, of[2].LatePct, of[3].LatePct)
		goal(t, of[0].LatePct <= best+10, "demand: %.2f %% late (goal: within 10 points of the best fixed count's %.2f)", of[0].LatePct, best)
	}, servers...)
}
