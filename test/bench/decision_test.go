//go:build bench

package bench

import (
	"testing"
	"time"

	"github.com/scalws/scalws/policy"
)

func TestDecision(t *testing.T) {
	steps := policy.Steps{
		Above: []policy.Step{{At: 0.8, By: 1}, {At: 1.5, By: 4}},
		Below: []policy.Step{{At: 0.3, By: -1}, {At: 0.1, By: -3}},
	}
	for _, p := range []policy.Policy{policy.DefaultThreshold(), policy.DefaultTargetTracking(), steps} {
		cfg := policy.Config{Mode: policy.Auto, Min: 1, Max: 16, TargetConcurrency: 4, Interval: time.Second, Policy: p, Rules: p.DefaultRules()}
		// A load of 0.7 is one at which all three hold.
		s := policy.Snapshot{Time: time.Now(), Requests: 112, InFlight: 11.2, Ready: 4, Target: 4, MemoryPressure: new(0.5)}
		var state policy.State
		recorded := 0
		decide := func() {
			var decisions []policy.Decision
			s.Time = s.Time.Add(cfg.Interval)
			state, decisions = policy.Decide(cfg, state, s)
			recorded += len(decisions)
		}
		result := testing.Benchmark(func(b *testing.B) {
			for b.Loop() {
				decide()
			}
		})
		allocations := testing.AllocsPerRun(1000, decide)
		if recorded > 0 || !state.Time.Equal(s.Time) {
			t.Fatalf("%s: the windows were not quiet, or were ignored: %d decisions, state %+v", p.Name(), recorded, state)
		}
		goal(t, result.NsPerOp() < 1000 && allocations == 0,
			"%s: %d ns and %g allocations a decision (goal: under 1000 ns, and none)", p.Name(), result.NsPerOp(), allocations)
	}
	logHostLoad(t)
}
