package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/policy"
)

func TestExplainAtCountsFromTheMomentOfAsking(t *testing.T) {
	p := policy.DefaultThreshold()
	cfg := policy.Config{Mode: policy.Auto, Min: 1, Max: 4, TargetConcurrency: 4, Interval: 10 * time.Second, Policy: p, Rules: p.DefaultRules()}
	last := policy.Snapshot{Time: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), Requests: 500, InFlight: 7, Ready: 2, Target: 2}
	state, _ := policy.Decide(cfg, policy.State{}, last)
	for later, want := range map[time.Duration]string{
		7300 * time.Millisecond: "of 3 in 13s, at 12:00:20 UTC",
		21 * time.Second:        "of 3 now, at 12:00:20 UTC",
	} {
		if got := strings.Join(policy.ExplainAt(cfg, state, last, last.Time.Add(later)), " "); !strings.Contains(got, want) {
			t.Errorf("%v later: want %q in %q", later, want, got)
		}
	}
}
