package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/test/internal/testbed"
)

// scalingConfig keeps the thresholds and shortens the waits. Rollback is off,
// since a held POST ends with a latency that would rightly set it off.
func scalingConfig(mode string) string {
	return shopConfig(nodeRuntime, `{min: 1, max: 3, target_concurrency: 8, autoscale: `+mode+`, stop_timeout: 2m,
          scaling: {type: threshold, up_windows: 2, down_windows: 2, up_cooldown: 1s, down_cooldown: 1s, rollback: off}}`)
}

// heavy keeps about 22 requests in flight: above 0.75 of what two workers should carry.
var heavy = testbed.Traffic{Address: shopAddress, Clients: 24, Delay: 300 * time.Millisecond}

func changes(entries []admin.Entry) (lines []string) {
	for _, e := range entries {
		if strings.HasPrefix(e.Rule, "scale_") {
			lines = append(lines, fmt.Sprintf("%s %d to %d", e.Rule, e.Old, e.New))
		}
	}
	return lines
}

func TestAutoScalesUpAndDownWithoutLosingARequest(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(scalingConfig("auto"))
		first := b.WaitReady(shop, 1).Slots[0]
		light := b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 2, Pause: 150 * time.Millisecond, SlowPost: 300 * time.Millisecond})

		rush := b.StartLoad(heavy)
		b.WaitReady(shop, 3)
		if units := b.ActiveUnits(shopSlots); len(units) != 3 {
			t.Fatalf("systemd runs %q, want 3 slots", units)
		}
		held := b.HoldEach(shopAddress, 3)
		rush.Check()

		for _, slot := range []string{"3", "2"} {
			b.WaitApp(shop, "drains slot "+slot, func(app admin.App) bool {
				return slices.ContainsFunc(app.Slots, func(s admin.Slot) bool {
					return s.State == admin.SlotDraining && s.PID == held[slot].PID
				})
			})
			// An agent that did not wait for the POST would stop the slot meanwhile.
			light.WaitMore(8)
			b.Must(held[slot].Finish())
		}
		b.Must(held["1"].Finish())
		if last := b.WaitReady(shop, 1).Slots[0]; last.PID != first.PID {
			t.Errorf("the worker left is %+v, want the first, %+v", last, first)
		}
		b.WaitFor("systemd runs slot 1 alone", func() bool { return slices.Equal(b.ActiveUnits(shopSlots), []string{first.Unit}) })
		light.WaitMore(4)
		light.Check()

		applied := b.Entries(shop, "applied")
		want := []string{"scale_up 1 to 2", "scale_up 2 to 3", "scale_down 3 to 2", "scale_down 2 to 1"}
		if diff := cmp.Diff(want, changes(applied)); diff != "" {
			t.Errorf("applied changes (-want +got):\n%s", diff)
		}
		checkAudited(t, b, applied)
	})
}

// checkAudited expects journald to hold each of the rules' entries in full.
func checkAudited(t *testing.T, b *testbed.Bed, entries []admin.Entry) {
	t.Helper()
	for _, e := range entries {
		if !strings.HasPrefix(e.Rule, "scale_") {
			continue
		}
		if e.Measurements == nil || e.Measurements.InFlight <= 0 || !strings.ContainsAny(e.Reason, "0123456789") {
			t.Fatalf("entry %+v lacks measurements, or numbers in its reason", e)
		}
		var found []map[string]string
		b.WaitFor(fmt.Sprintf("journald has %+v", e), func() bool {
			found = b.Journal("-t", "scalws::audit", "SCALWS_APP="+e.App, "SCALWS_RULE="+e.Rule, "SCALWS_EVENT="+e.Event,
				"SCALWS_OLD="+strconv.Itoa(e.Old), "SCALWS_NEW="+strconv.Itoa(e.New), "SCALWS_REASON="+e.Reason)
			return len(found) > 0
		})
		var measured policy.Snapshot
		b.Must(json.Unmarshal([]byte(found[0]["SCALWS_MEASUREMENTS"]), &measured))
		if diff := cmp.Diff(*e.Measurements, measured); diff != "" {
			t.Errorf("measurements (-/optimizer +journald):\n%s", diff)
		}
	}
}

func TestRecommendStartsNothing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(scalingConfig("recommend"))
		first := b.WaitReady(shop, 1).Slots[0]

		load := b.StartLoad(heavy)
		// By the second, a slot started for the first would be there to see.
		b.WaitFor("there are two recommendations", func() bool { return len(b.Entries(shop, "recommended")) >= 2 })
		load.Check()

		recommended := b.Entries(shop, "recommended")[:2]
		if got, want := changes(recommended), []string{"scale_up 1 to 2", "scale_up 1 to 2"}; !slices.Equal(got, want) {
			t.Errorf("recommended %q, want %q", got, want)
		}
		checkAudited(t, b, recommended[:1])
		if got := changes(b.Entries(shop, "applied")); len(got) > 0 {
			t.Errorf("applied %q", got)
		}
		if units := b.ActiveUnits(shopSlots); !slices.Equal(units, []string{first.Unit}) || b.App(shop).Target != 1 {
			t.Errorf("systemd runs %q for a target of %d, want %s alone", units, b.App(shop).Target, first.Unit)
		}
		if out := b.Ctl("recommendations", "shop"); !strings.Contains(out, "scale_up") {
			t.Errorf("scalwsctl recommendations lacks the rule:\n%s", out)
		}
	})
}
