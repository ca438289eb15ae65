package policy_test

import (
	"fmt"
	"time"

	"github.com/scalws/scalws/policy"
)

// The caller owns the clock and the workers. It gives the engine each window's
// snapshot, keeps the state, and applies the decisions that change the target.
func Example() {
	p := policy.DefaultThreshold()
	cfg := policy.Config{
		Mode: policy.Auto, Min: 1, Max: 4, TargetConcurrency: 4,
		Interval: 10 * time.Second, Policy: p, Rules: p.DefaultRules(),
	}
	var state policy.State
	now, workers := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), 1
	for range 15 {
		now = now.Add(cfg.Interval)
		snapshot := policy.Snapshot{Time: now, Requests: 900, InFlight: 12, Ready: workers, Target: workers}
		var decisions []policy.Decision
		state, decisions = policy.Decide(cfg, state, snapshot)
		for _, d := range decisions {
			if d.Changes() {
				workers = d.New
				fmt.Println(now.Format(time.TimeOnly), d.Rule, d.Old, "to", d.New)
			}
		}
	}
	// Output:
	// 12:00:30 scale_up 1 to 2
	// 12:01:30 scale_up 2 to 3
	// 12:02:30 scale_up 3 to 4
}

func ExampleTargetTracking() {
	wish, _ := policy.DefaultTargetTracking().Evaluate(policy.Input{Load: 2.1, Demand: 21, Current: 10})
	fmt.Printf("%+d\n", wish.By)
	// Output: +20
}

func ExampleSteps() {
	steps := policy.Steps{
		Above: []policy.Step{{At: 0.9, By: 4}},
		Below: []policy.Step{{At: 0.3, By: -1}, {At: 0.1, By: -3}},
	}
	for _, load := range []float64{0.05, 0.3, 0.5, 0.9} {
		wish, _ := steps.Evaluate(policy.Input{Load: load})
		fmt.Printf("%g: %+d\n", load, wish.By)
	}
	// Output:
	// 0.05: -3
	// 0.3: -1
	// 0.5: +0
	// 0.9: +4
}

// slowPages adds a worker while pages are slow.
type slowPages struct{ limitMs float64 }

func (slowPages) Name() string               { return "slow-pages" }
func (slowPages) DefaultRules() policy.Rules { return policy.StandardRules() }

func (p slowPages) Evaluate(in policy.Input) (policy.Wish, error) {
	if in.Snapshot.P95Ms > p.limitMs {
		return policy.ScaleOut(1, fmt.Sprintf("p95 is %g ms", in.Snapshot.P95Ms)), nil
	}
	return policy.Hold("pages are quick"), nil
}

// A policy says only what it wishes. The engine holds it to the bounds.
func ExamplePolicy() {
	p := slowPages{limitMs: 250}
	cfg := policy.Config{Mode: policy.Auto, Min: 1, Max: 2, TargetConcurrency: 4, Interval: 10 * time.Second, Policy: p, Rules: p.DefaultRules()}
	_, decisions := policy.Decide(cfg, policy.State{}, policy.Snapshot{Time: time.Unix(10, 0), P95Ms: 400, Ready: 2, Target: 2})
	fmt.Println(decisions[0].Event+":", decisions[0].Reason)
	// Output:
	// blocked: P95 is 400 ms; scale_up has counted 1 window in a row. The target is 2 and workers.max is 2; raise it to allow more.
}

func ExampleExplain() {
	p := policy.DefaultThreshold()
	cfg := policy.Config{Mode: policy.Auto, Min: 1, Max: 4, TargetConcurrency: 4, Interval: 10 * time.Second, Policy: p, Rules: p.DefaultRules()}
	last := policy.Snapshot{Time: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), Requests: 500, InFlight: 7, Ready: 2, Target: 2}
	state, _ := policy.Decide(cfg, policy.State{}, last)
	for _, sentence := range policy.Explain(cfg, state, last) {
		fmt.Println(sentence)
	}
	// Output:
	// Utilisation 0.88 (7 in flight on 2 workers, target_concurrency 4) is at or above up_at 0.75, with 500 requests.
	// The streak of scale_up is 1 of 3 windows (scaling.up_windows).
	// If this load lasts, scale_up sets a target of 3 in 20s, at 12:00:20 UTC.
}
