package units

import (
	"context"
	"slices"
	"strings"
	"testing"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// monitorStops returns a function that lists the ThawUnit calls up to the next StopUnit, and that one.
func (h *host) monitorStops() func() []string {
	bus, err := dbus.ConnectSessionBus()
	must(h.t, err)
	h.t.Cleanup(func() { _ = bus.Close() })
	rules := []string{"member='ThawUnit'", "member='StopUnit'"}
	must(h.t, bus.BusObject().Call(busName+".Monitoring.BecomeMonitor", 0, rules, uint32(0)).Err)
	messages := make(chan *dbus.Message, 64)
	bus.Eavesdrop(messages)
	return func() (calls []string) {
		for !slices.Contains(calls, "StopUnit") {
			select {
			case message := <-messages:
				if member, ok := message.Headers[dbus.FieldMember].Value().(string); ok && message.Type == dbus.TypeMethodCall {
					calls = append(calls, member)
				}
			case <-h.ctx.Done():
				h.t.Fatalf("no StopUnit followed %q", calls)
			}
		}
		return calls
	}
}

func TestStopThawsOnlyWhatSystemdFroze(t *testing.T) {
	onSystemd(t, func(h *host) {
		h.install(slot("/bin/sleep", "600"))
		must(t, h.Start(h.ctx, slotN(1)))
		must(t, h.Start(h.ctx, slotN(2)))
		must(t, h.Freeze(h.ctx, slotN(2)))
		calls := h.monitorStops()
		for n, want := range [][]string{{"StopUnit"}, {"ThawUnit", "StopUnit"}} {
			must(t, h.Stop(h.ctx, slotN(n+1)))
			if got := calls(); !slices.Equal(got, want) || !h.query(slotN(n+1)).Down() {
				t.Errorf("slot %d: the calls were %q, want %q and the unit down", n+1, got, want)
			}
		}
	})
}

// loseReplies has systemd act, and its reply never arrive. A daemon-reload does that only if it comes at the right instant.
func loseReplies(action *freezerAction) {
	ask := action.ask
	action.ask = func(c *systemd.Conn, ctx context.Context, unit string) error {
		_ = ask(c, ctx, unit)
		<-ctx.Done()
		return ctx.Err()
	}
}

func TestLostFreezerRepliesHoldNothingUp(t *testing.T) {
	onSystemd(t, func(h *host) {
		loseReplies(&freezeAction)
		loseReplies(&thawAction)
		h.install(slot("/bin/sleep", "600"))
		must(t, h.Start(h.ctx, slotN(1)))
		must(t, h.Freeze(h.ctx, slotN(1)))
		must(t, h.Thaw(h.ctx, slotN(1)))
		if state := h.query(slotN(1)); state.FrozenBySystemd() {
			t.Errorf("after Thaw the unit is %+v", state)
		}
		h.systemctl("freeze", slotN(1))
		must(t, h.Stop(h.ctx, slotN(1)))
		if err := h.Freeze(h.ctx, slotN(1)); err == nil || !strings.Contains(err.Error(), "inactive") {
			t.Errorf("Freeze of a stopped unit = %v", err)
		}
	})
}
