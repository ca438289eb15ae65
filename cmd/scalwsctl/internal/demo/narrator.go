package demo

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/report"
	"github.com/scalws/scalws/policy"
)

// A narrator prints what has changed in the agent's answers, and counts it.
type narrator struct {
	out   *report.Printer
	began time.Time

	app     admin.App
	slots   map[string]admin.SlotState
	window  policy.Snapshot
	windows int
	seq     uint64
	// peak is the most workers that were ready at once.
	peak int
}

func (n *narrator) say(kind, format string, args ...any) {
	n.out.Linef("%5.1fs  %-8s  %s", time.Since(n.began).Seconds(), kind, fmt.Sprintf(format, args...))
}

func (n *narrator) observe(app admin.App, entries []admin.Entry) {
	n.app, n.peak = app, max(n.peak, app.Ready)
	n.observeWindow(app.Window)
	for _, e := range entries {
		// An entry may be of a window that ended after the status was taken.
		n.observeWindow(e.Measurements)
		n.seq = e.Seq
		n.say(e.Event, "%s: %s", report.Change(e), e.Reason)
	}
	n.observeSlots(app.Slots)
}

func (n *narrator) observeWindow(w *policy.Snapshot) {
	if w == nil || w.Extra || !w.Time.After(n.window.Time) {
		return
	}
	n.window = *w
	n.windows++
	n.say("window", "%-10s %3d requests, %4.1f queued, p95 %s",
		strings.Repeat("●", w.Ready), w.Requests, w.Queued, p95(w))
}

func p95(w *policy.Snapshot) string {
	if w.P95Ms == 0 {
		return "unknown"
	}
	return fmt.Sprintf("%.0f ms", w.P95Ms)
}

func (n *narrator) observeSlots(slots []admin.Slot) {
	before := n.slots
	n.slots = make(map[string]admin.SlotState)
	for _, slot := range slots {
		n.slots[slot.Unit] = slot.State
		switch slot.State {
		case before[slot.Unit]:
		case admin.SlotReady:
			n.say("unit", "%s is ready, PID %d", slot.Unit, slot.PID)
		case admin.SlotFailed:
			n.say("unit", "%s has failed: %s", slot.Unit, slot.Detail)
		default:
			n.say("unit", "%s is %s", slot.Unit, slot.State)
		}
		delete(before, slot.Unit)
	}
	for _, unit := range slices.Sorted(maps.Keys(before)) {
		n.say("unit", "%s has stopped", unit)
	}
}
