package app

import (
	"testing"
	"time"

	"github.com/scalws/scalws/agent/internal/wire"
)

func TestTotalsSpanProxies(t *testing.T) {
	var sum totals
	for _, step := range []struct {
		what, incarnation string
		at, uptime        time.Duration
		requests, want    uint64
	}{
		{"an adopted proxy's past", "a", time.Second, time.Hour, 500, 0},
		{"its next report", "a", 2 * time.Second, time.Hour + time.Second, 507, 7},
		{"a new proxy that connects late", "b", 5 * time.Minute, 4 * time.Minute, 30, 37},
		{"the old one, out of order", "a", 5 * time.Minute, time.Hour + 2*time.Second, 507, 37},
		{"the new one again", "b", 6 * time.Minute, 5 * time.Minute, 31, 38},
	} {
		sum.add(&wire.Report{Incarnation: step.incarnation, Counters: wire.Counters{Uptime: step.uptime, Requests: step.requests}}, agentStarted.Add(step.at))
		if sum.sum.Requests != step.want {
			t.Fatalf("after %s: %d requests, want %d", step.what, sum.sum.Requests, step.want)
		}
	}
}
