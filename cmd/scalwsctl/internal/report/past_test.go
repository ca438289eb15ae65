package report

import (
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/policy"
)

func TestCPUIsBlamedOnlyForADelayThatMatters(t *testing.T) {
	for name, c := range map[string]struct {
		serviceMs, waitMs, queued float64
		want                      string
	}{
		"a quick request on an idle host":   {0.5, 0.2, 0, "Nothing held requests up"},
		"a quick request behind a queue":    {0.5, 0.2, 3, "CPU was short"},
		"a long wait":                       {50, 30, 0, "CPU was short"},
		"a small share of a slower request": {500, 30, 0, "Nothing held requests up"},
	} {
		window := policy.Snapshot{
			Time: time.Unix(1e9, 0), Ready: 1, Target: 1, Requests: 100, InFlight: 1 + c.queued, Queued: c.queued,
			ServiceMs: c.serviceMs, RequestWaitMs: &c.waitMs, CPUUsed: new(0.5), CPUAvailable: new(2.0),
		}
		past := NewPast("acme/shop", window.Time, []policy.Snapshot{window}, time.Second)
		past.Explain(nil)
		if why := strings.Join(past.Why, " "); !strings.Contains(why, c.want) {
			t.Errorf("%s: want %q in: %s", name, c.want, why)
		}
	}
}
