package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	capped   = "max_concurrency: 1, target_concurrency: 1"
	uncapped = "target_concurrency: 1"
)

func demandConfig(mode, workers string) string {
	return shopConfig(nodeRuntime, `{autoscale: `+mode+`, on_reload: keep, scaling: {type: demand, hold: 1s}, `+workers+`}`)
}

// withoutWindows leaves all decisions to extra snapshots.
func withoutWindows(config string) string {
	return strings.Replace(config, "interval: 1s", "interval: 1h", 1)
}

// arrivals are open-loop while an answer takes under two seconds. Ten a second keep one worker busy.
func arrivals(perSecond int) testbed.Traffic {
	return testbed.Traffic{Address: shopAddress, Clients: 2 * perSecond, Period: 2 * time.Second, Delay: 100 * time.Millisecond}
}

func TestDemandMeetsABurst(t *testing.T) {
	for name, workers := range map[string]string{"capped": capped, "uncapped": uncapped} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				b.Serve(withoutWindows(demandConfig("auto", workers+", max: 4")))
				first := b.WaitReady(shop, 1).Slots[0]
				b.WriteFile("app/BOOT_DELAY_MS", "1500")

				began, burst := time.Now(), b.StartLoad(arrivals(45))
				b.WaitApp(shop, "starts 3 slots at once", func(app admin.App) bool { return len(slotsInState(app, admin.SlotStarting)) == 3 })
				t.Logf("the target was 4 after %v", time.Since(began).Round(time.Millisecond))
				b.WaitReady(shop, 4)
				burst.WaitMore(45)
				served := map[string]bool{}
				for _, e := range burst.Check().All {
					served[e.Echo.Slot] = true
				}
				if len(served) != 4 {
					t.Errorf("the slots %v served, want all 4", served)
				}

				if last := b.WaitReady(shop, 1).Slots[0]; last.PID != first.PID {
					t.Errorf("the worker left is %+v, want the first, %+v", last, first)
				}
				entries := b.Entries(shop)
				if len(entries) > 8 {
					t.Errorf("one burst made %d entries: %q", len(entries), changes(entries))
				}
				if up := entries[0].Measurements; up.InFlight == 0 || name == "uncapped" && up.Queued > 0 {
					t.Errorf("it first grew on %+v", up)
				}
				t.Log(changes(entries))
			})
		})
	}
}

func TestDemandSitsOutAStall(t *testing.T) {
	for name, workers := range map[string]string{"capped": capped, "uncapped": uncapped} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				b.Serve(demandConfig("auto", workers+", min: 3, max: 16"))
				b.WaitReady(shop, 3)
				load := b.StartLoad(arrivals(20))
				load.WaitMore(60)
				// In the load's first second, too little is known of the app to tell a hiccup of the host from its usual speed.
				earlier := len(b.Entries(shop, "applied"))
				b.WriteFile("app/STALL_UNTIL", fmt.Sprint(time.Now().Add(time.Second).UnixMilli()))
				load.WaitMore(50)
				if !slices.ContainsFunc(load.Check().All, func(e testbed.Exchange) bool { return e.End.Sub(e.Start) > 700*time.Millisecond }) {
					t.Error("no request was stalled")
				}
				// Over 20 requests were in flight, which taken at their word would need the maximum.
				applied := b.Entries(shop, "applied")[earlier:]
				if slices.ContainsFunc(applied, func(e admin.Entry) bool { return e.New > 8 }) {
					t.Errorf("the stall led to %q", changes(applied))
				}
				t.Log(changes(applied))
			})
		})
	}
}

func TestDemandReplaysExactly(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := b.Serve(demandConfig("auto", uncapped+", min: 0, max: 4, idle_timeout: 2500ms"))
		b.WaitReady(shop, 1)
		load := b.StartLoad(arrivals(15))
		b.WaitEntry(shop, "scale_up", "applied")
		load.WaitMore(5)
		agent.Stop()
		b.StartAgent()
		more := b.StartLoad(arrivals(30))
		b.WaitReady(shop, 4)
		more.Check()
		load.Check()
		waitAsleep(b)
		b.Ctl("pause", "shop")

		var audited []admin.Entry
		b.WaitFor("journald has the last entry", func() bool {
			audited = auditedEntries(b)
			return len(audited) > 0 && audited[len(audited)-1].Rule == "pause"
		})
		audited = slices.DeleteFunc(audited, func(e admin.Entry) bool { return !strings.HasPrefix(e.Rule, "scale_") })
		if !slices.ContainsFunc(audited, func(e admin.Entry) bool { return e.Changes() && e.Rule == "scale_down" }) {
			t.Fatalf("the run has no scale_down: %q", changes(audited))
		}
		checkReplay(t, b, audited, "shop")
		for i, e := range audited {
			if i > 0 && audited[i-1].Time.Before(e.Time) {
				checkReplay(t, b, audited[i:], "shop", "--since", e.Time.Format(time.RFC3339Nano))
			}
		}
	})
}

func TestDemandRecommendsOnceAndComesAndGoesByReload(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const workers = uncapped + ", max: 3"
		fixed := withoutWindows(shopConfig(nodeRuntime, `{autoscale: auto, `+workers+`}`))
		b.Serve(fixed)
		first := b.WaitReady(shop, 1).Slots[0]
		load := b.StartLoad(arrivals(40))
		load.WaitMore(5)

		reloadWith(b, withoutWindows(demandConfig("recommend", workers)))
		b.WaitFor("3 workers are recommended", func() bool {
			return slices.ContainsFunc(b.Entries(shop, "recommended"), func(e admin.Entry) bool { return e.New == 3 })
		})
		load.WaitMore(60)
		if entries := b.Entries(shop); len(entries) > 4 {
			t.Errorf("steady load made the entries %q", changes(entries))
		}
		if units := b.ActiveUnits(shopSlots); !slices.Equal(units, []string{first.Unit}) || b.App(shop).Target != 1 {
			t.Errorf("systemd runs %q, want %s alone", units, first.Unit)
		}

		reloadWith(b, withoutWindows(demandConfig("auto", workers)))
		b.WaitReady(shop, 3)
		reloadWith(b, fixed)
		b.Ctl("scale", "shop", "1")
		load.WaitMore(30)
		load.Check()
		if app := b.App(shop); app.Target != 1 || app.Policy != "threshold" || !slices.Contains(b.PIDs(shop), first.PID) {
			t.Errorf("without demand, and scaled to 1, the app is %+v", app)
		}
	})
}
