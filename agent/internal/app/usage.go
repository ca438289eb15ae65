package app

import (
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/metrics"
	"github.com/scalws/scalws/agent/internal/slot"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/agent/internal/workers"
)

// totals add up the counters of one proxy after another. Unlike a window, they
// take in what was counted while the proxy gave no stats.
type totals struct {
	incarnation string
	// started is when that proxy started.
	started   time.Time
	seen, sum wire.Counters
}

// agentStarted tells an adopted proxy from a new one.
var agentStarted = time.Now()

func (t *totals) add(r *wire.Report, now time.Time) {
	if r.Incarnation != t.incarnation {
		started := now.Add(-r.Counters.Uptime)
		if started.Before(t.started) {
			return // a late word from a proxy that has been replaced
		}
		t.incarnation, t.started, t.seen = r.Incarnation, started, wire.Counters{}
		if started.Before(agentStarted) {
			t.seen = r.Counters // Prometheus has these from the last agent, and would take them for a burst
		}
	}
	delta, _ := r.Counters.Sub(t.seen)
	t.seen = r.Counters
	t.sum.Add(delta)
}

// Measure adds what metrics need beyond the status.
func (a *App) Measure(to *metrics.Reading) {
	u := metrics.Usage{Workers: map[admin.SlotState]int{}}
	a.loop.Locked(func() {
		u.Totals.Add(a.window.totals.sum) // a copy, with its own histogram
		if !a.window.missing {
			u.Window = a.loop.LastWindow
		}
		for _, s := range a.workers.Slots() {
			state := s.State()
			if s.Phase == slot.Ready {
				state = admin.SlotStarting // it waits for the rest of its revision
			}
			if s.Route == "" {
				u.Workers[state] += a.inWorkers(1)
			}
		}
	})
	to.Apps[a.loop.ID] = u
}

// countWorkers tells the host how many workers have a process. Standbys, templates and probes are none.
func (a *App) countWorkers() {
	n := a.inWorkers(a.workers.Working(func(s *workers.Slot) bool { return s.Route == "" })) + a.workers.Working(func(s *workers.Slot) bool { return s.Route != "" })
	for _, b := range a.background {
		n += b.Working()
	}
	a.loop.Host.Usage.Workers(a.loop.ID, n, a.loop.Now)
}
