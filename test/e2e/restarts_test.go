package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const shopProxyService = "scalws_proxy-acme-shop.service"

// shopProxyPID waits for a proxy other than the one given.
func shopProxyPID(b *testbed.Bed, not int) (pid int) {
	b.WaitFor("a new proxy runs", func() bool {
		pid, _ = strconv.Atoi(b.Property(shopProxyService, "MainPID"))
		return pid != 0 && pid != not
	})
	return pid
}

// withAndWithoutAgent runs fault twice, and expects each agent to hear the new proxy.
func withAndWithoutAgent(t *testing.T, b *testbed.Bed, agent *testbed.Agent, fault func()) {
	t.Helper()
	workers := b.PIDs(shop)
	fault()
	waitWindows(b, 1)
	agent.Kill()
	fault()
	b.StartAgent()
	waitWindows(b, 1)
	checkSameWorkers(t, b, workers)
}

func TestProxyRestartLosesNothing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := serveScaled(b, 2)
		load := b.StartLoad(trickle)
		withAndWithoutAgent(t, b, agent, func() {
			load.WaitMore(8)
			old := shopProxyPID(b, 0)
			b.Systemctl("restart", shopProxyService)
			shopProxyPID(b, old)
			load.WaitMore(8)
		})
		load.Check()
	})
}

func TestKilledProxyFailsOnlyItsOpenConnections(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		withAndWithoutAgent(t, b, serveScaled(b, 2), func() {
			const clients = 4
			load := b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: clients, Delay: 50 * time.Millisecond})
			load.WaitMore(8)
			old, killed := shopProxyPID(b, 0), time.Now()
			b.Must(syscall.Kill(old, syscall.SIGKILL))
			shopProxyPID(b, old)
			replaced := time.Now()
			load.WaitMore(4 * clients)

			report := load.Stop()
			// A dying process may still accept a client's next connection.
			if len(report.Failed) > 2*clients || len(report.Doubled) > 0 {
				t.Errorf("%d clients: failed %v, doubled %v", clients, report.Failed, report.Doubled)
			}
			for _, e := range report.Failed {
				if e.End.Before(killed) || e.Start.After(replaced) || strings.Contains(e.Err.Error(), "refused") {
					t.Errorf("failed, though not open in the killed proxy: %s", e)
				}
			}
		})
	})
}

func TestMissingStatsHoldTheTarget(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := b.Serve(shopConfig(nodeRuntime, `{min: 1, max: 2, autoscale: auto, scaling: {type: threshold, down_windows: 1, rollback: off}}`))
		b.Ctl("pause", shop)
		b.Ctl("scale", shop, "2")
		workers := waitAgreement(b, 2)
		// So light that the first window to count would shrink the app.
		load := b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 2, Pause: 200 * time.Millisecond})
		load.WaitMore(2)
		proxy := shopProxyPID(b, 0)
		b.Must(syscall.Kill(proxy, syscall.SIGSTOP))
		missing := func(app admin.App) bool { return strings.Contains(strings.Join(app.Warnings, " "), "no stats") }
		b.WaitApp(shop, "warns of missing stats", missing)
		b.Ctl("resume", shop)

		// The next agent warns only after two windows without stats.
		agent.Kill()
		b.StartAgent()
		b.WaitApp(shop, "warns of missing stats again", missing)
		checkSameWorkers(t, b, workers)

		b.Must(syscall.Kill(proxy, syscall.SIGCONT))
		if app := b.WaitReady(shop, 1); missing(app) {
			t.Errorf("the warning stays: %q", app.Warnings)
		}
		load.Check()
	})
}

func TestManagerAndBusRestarts(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		serveScaled(b, 2)
		workers, proxy := b.PIDs(shop), shopProxyPID(b, 0)
		load := b.StartLoad(trickle)
		for _, fault := range [][]string{{"daemon-reload"}, {"daemon-reexec"}, {"restart", "dbus.service"}} {
			t.Log(fault)
			b.Systemctl(fault...)
			b.Ctl("scale", shop, "3")
			b.WaitReady(shop, 3)
			b.Ctl("scale", shop, "2")
			checkSameWorkers(t, b, workers)
			load.WaitMore(4)
		}
		if now := shopProxyPID(b, 0); now != proxy {
			t.Errorf("the proxy is %d, want still %d", now, proxy)
		}
		if failures := b.Entries(shop, "failed"); len(failures) > 0 {
			t.Errorf("the agent recorded %+v", failures)
		}
		load.Check()
		// The agent still hears of what it did not ask for.
		checkStopByHandIsMended(t, b)
	})
}

// checkStopByHandIsMended stops the second of two slots, and returns it.
func checkStopByHandIsMended(t *testing.T, b *testbed.Bed) admin.Slot {
	t.Helper()
	slots := b.App(shop).Slots
	b.Systemctl("stop", slots[1].Unit)
	if entry := b.WaitEntry(shop, "repair", "applied"); !strings.Contains(entry.Reason, slots[1].Unit) {
		t.Errorf("the entry %+v does not name %s", entry, slots[1].Unit)
	}
	if pids := waitAgreement(b, 2); !slices.Contains(pids, slots[0].PID) || slices.Contains(pids, slots[1].PID) {
		t.Errorf("the workers are %v, want %d and a new one", pids, slots[0].PID)
	}
	return slots[1]
}

func TestSlotStoppedByHandIsMended(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		serveScaled(b, 2)
		load := b.StartLoad(trickle)
		load.WaitMore(8)
		stopped := checkStopByHandIsMended(t, b)
		b.WaitFor("journald has the repair", func() bool { return len(b.Journal("-t", "scalws::audit", "SCALWS_RULE=repair")) == 1 })
		load.WaitMore(8)

		// The sample app exits at SIGTERM, and a POST that it had cannot be sent again.
		report, deliveries := load.Stop(), b.Deliveries()
		if len(report.Failed) > 4 {
			t.Errorf("more requests failed than can have been in flight: %v", report.Failed)
		}
		for _, e := range report.Failed {
			if e.Method != http.MethodPost || slices.ContainsFunc(deliveries[e.ID], func(d testbed.Delivery) bool { return d.PID != stopped.PID }) {
				t.Errorf("failed, though not a POST in the stopped worker: %s", e)
			}
		}
		for _, e := range report.Doubled {
			if e.Method != http.MethodGet || deliveries[e.ID][0].PID != stopped.PID {
				t.Errorf("delivered twice, though not a GET in the stopped worker: %s", e)
			}
		}
	})
}
