package report

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/policy"
)

func TestStatusLayout(t *testing.T) {
	now := time.Date(2026, 1, 2, 15, 0, 0, 0, time.UTC)
	status := admin.Status{
		Version: "1.0", Manager: "system", Started: now.Add(-49 * time.Hour),
		Optimizer: admin.Optimizer{Enabled: true, IntervalSeconds: 10},
		Warnings:  []string{"memory limits are not enforced"},
		Tenants: []admin.Tenant{{
			Name: "acme", Slice: "scalws-acme.slice", OOMKills: new(uint64(1)),
			MemoryBytes: new(uint64(1843 << 20)), MemoryLimitBytes: new(uint64(2 << 30)),
		}},
		Apps: []admin.App{{
			ID: "acme/shop", State: admin.AppRunning, Since: now.Add(-90 * time.Minute),
			Listen: "127.0.0.1:8080", Runtime: "node", Revision: "ab12", Mode: "auto", Policy: "threshold",
			Min: 1, Max: 4, TargetConcurrency: 4, Target: 2, Ready: 1, MemoryPressure: new(0.9),
			Why:          []string{"Scaled up to 2.", "Memory holds it there."},
			Window:       &policy.Snapshot{Requests: 350, InFlight: 3.5, Ready: 1, P95Ms: 104.26, ErrorRatio: 0.02},
			LastDecision: &admin.Entry{Time: now.Add(-42 * time.Second), Event: "applied", Rule: "scale_up", Old: 1, New: 2},
			Slots: []admin.Slot{
				{Unit: "shop@1.service", State: admin.SlotReady, PID: 70, InFlight: 3, Since: now.Add(-61 * time.Second)},
				{Unit: "shop@2.service", State: admin.SlotFailed, Detail: "said \x1b[2J\u009bboom\r\n\u202eagain"},
			},
		}, {ID: "beta/blog", State: admin.AppStopped, Listen: "/run/blog", Runtime: "exec", Mode: "off", Policy: "threshold", Min: 1, Max: 1}},
	}
	const want = `WARNING: memory limits are not enforced

scalwsd 1.0, system manager, up 2d 1h, deciding every 10s

● acme/shop - running for 1h 30min
     Listen: 127.0.0.1:8080
    Runtime: node, revision ab12
    Scaling: auto, threshold policy
    Workers: 1 ready, target 2 (min 1, max 4)
       Load: 3.5 in flight, utilisation 87.5% at 4 per worker
             350 requests in the last window, p95 104.3 ms, 2% errors
     Memory: 1.8G of 2.0G (pressure 0.90) for tenant acme, 1 OOM kill
        Why: Scaled up to 2.
             Memory holds it there.
   Decision: applied scale_up 1 → 2, 42s ago
      Slots: scalws-acme.slice
             ├─shop@1.service ready for 1min 1s, PID 70, 3 in flight
             └─shop@2.service failed
                 said [2Jboom again

○ beta/blog - stopped
     Listen: /run/blog
    Runtime: exec
    Scaling: off, threshold policy
    Workers: 0 ready, target 0 (min 1, max 1)
       Load: not measured yet
     Memory: not reported by the kernel
      Slots: none
`
	var got strings.Builder
	NewPrinter(&got, false).Status(status, now)
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	got.Reset()
	NewPrinter(&got, true).Status(status, now)
	if !strings.HasPrefix(got.String(), "\x1b[1;31mWARNING") || strings.Contains(got.String(), "\x1b[2J") {
		t.Errorf("in colour, want a red warning and none of the worker's escapes:\n%q", got.String())
	}
}

func TestSize(t *testing.T) {
	for bytes, want := range map[uint64]string{0: "0B", 1023: "1023B", 1024: "1.0K", 1<<20 - 1: "1.0M", 1<<64 - 1: "16.0E"} {
		if got := size(bytes); got != want {
			t.Errorf("size(%d) = %s, want %s", bytes, got, want)
		}
	}
}
