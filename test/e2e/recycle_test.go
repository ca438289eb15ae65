package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// recycleConfig has windows so long that none can be what notices a limit.
func recycleConfig(workers string) string {
	return strings.Replace(shopConfig(nodeRuntime, workers), "interval: 1s", "interval: 1h", 1)
}

func recyclings(b *testbed.Bed) []admin.Entry {
	return slices.DeleteFunc(b.Entries(shop, "applied"), func(e admin.Entry) bool { return e.Rule != "recycle" })
}

func TestMaxRequestsRecyclesOneAtATime(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(recycleConfig(`{min: 2, max: 2, max_requests: 20}`))
		b.WaitReady(shop, 2)
		first := b.PIDs(shop)
		traffic := lightTraffic
		traffic.Delay, traffic.SlowPost = traffic.Pause/2, 3*traffic.Pause
		load := b.StartLoad(traffic)
		b.WaitApp(shop, "both workers are recycled", func(app admin.App) bool {
			if app.Ready < 2 || len(app.Slots) > 3 {
				t.Fatalf("%d ready in %+v, want 2 and at most one more slot", app.Ready, app.Slots)
			}
			return !slices.ContainsFunc(app.Slots, func(s admin.Slot) bool { return slices.Contains(first, s.PID) })
		})
		answered := map[int]int{}
		for _, e := range load.Check().All {
			answered[e.Echo.PID]++
		}
		for _, pid := range first {
			if answered[pid] < 20 {
				t.Errorf("worker %d was recycled after %d requests, want 20", pid, answered[pid])
			}
		}
		if entries := recyclings(b); len(entries) < 2 || !strings.Contains(entries[0].Reason, "workers.max_requests is 20") {
			t.Errorf("audited %+v, want each recycling with its limit", entries)
		}
	})
}

func TestRequestCountOutlastsProxyAndAgent(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := b.Serve(recycleConfig(`{min: 1, max_requests: 10}`))
		pid := b.WaitReady(shop, 1).Slots[0].PID
		send := func(n int) {
			for range n {
				if got := b.Get(shopAddress, "/").PID; got != pid {
					t.Fatalf("worker %d was replaced early, by %d", pid, got)
				}
			}
		}
		send(6)
		b.Systemctl("restart", "scalws_proxy-acme-shop.service")
		send(3)
		b.Ctl("scale", shop, "1") // returns once the agent has heard from the new proxy
		agent.Kill()
		b.StartAgent()
		send(1)
		if reason := b.WaitEntry(shop, "recycle", "applied").Reason; !strings.Contains(reason, "has had 10 requests") {
			t.Errorf("the reason is %q, want all 10 requests", reason)
		}
		waitWorkerReplaced(b, pid, 1)
	})
}

func TestMaxMemoryKeepsTheOldWorkerUntilAReplacementIsReady(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(recycleConfig(`{min: 1, max: 1, max_memory: 150M}`))
		pid := b.WaitReady(shop, 1).Slots[0].PID
		fault := b.WriteFile(b.AppDir+"/CRASH_AFTER_MS", "0")
		load := b.StartLoad(lightTraffic)
		b.Get(shopAddress, "/?allocate=150")
		if reason := b.WaitEntry(shop, "recycle", "applied").Reason; !strings.Contains(reason, "workers.max_memory is 150.0 MiB") {
			t.Errorf("the reason is %q, want the limit", reason)
		}
		b.WaitFor("the replacement has failed twice", func() bool { return len(b.Entries(shop, "failed")) >= 2 })
		if got := b.Get(shopAddress, "/").PID; got != pid {
			t.Errorf("%d answers, want the old worker, %d", got, pid)
		}
		b.Must(os.Remove(fault))
		waitWorkerReplaced(b, pid, 1)
		load.WaitMore(8)
		load.Check()
		if n := len(recyclings(b)); n != 1 {
			t.Errorf("%d recyclings, want 1", n)
		}
	})
}

func TestFreshWorkerOverMaxMemoryIsKept(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.WriteFile(b.AppDir+"/ALLOCATE_MIB", "32")
		b.Serve(recycleConfig(`{min: 1, max_memory: 32M}`))
		pid := b.WaitReady(shop, 1).Slots[0].PID
		load := b.StartLoad(lightTraffic)
		b.WaitEntry(shop, "recycle", "blocked")
		load.WaitMore(100) // three checks' worth
		load.Check()
		app := b.App(shop)
		if len(app.Slots) != 1 || app.Slots[0].PID != pid || len(b.Entries(shop, "blocked")) != 1 || !strings.Contains(fmt.Sprint(app.Warnings), "max_memory") {
			t.Errorf("slots %+v with %q; want worker %d alone, one entry and a warning", app.Slots, app.Warnings, pid)
		}
	})
}
