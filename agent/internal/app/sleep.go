package app

import (
	"fmt"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/internal/wire"
)

// idleRecheck keeps a tiny idle_timeout from making a busy app's proxy report without pause.
const idleRecheck = 10 * time.Millisecond

// idleness is what is known of how long the app has had no request.
type idleness struct {
	// since is no earlier than the app's last wake, and confirmed is the last report that bore it out.
	since, confirmed time.Time
	asked            bool
}

func (a *App) maySleep() bool { return a.cfg.Workers.Scaling.Min == 0 }

// asleep apps want no worker, though they may keep standbys.
func (a *App) asleep() bool { return !a.halted() && a.intent.Target == 0 && a.intent.Pending == nil }

// needsProxy is false for a sleeping app, whose socket starts the proxy again, unless a slot is to be probed.
func (a *App) needsProxy() bool {
	return !a.asleep() || slices.ContainsFunc(a.slots, func(s *slot) bool { return s.role() == wire.Probe })
}

func (a *App) noteActivity(r wire.Report, now time.Time) {
	i := &a.idle
	if since := now.Add(-r.Idle); since.After(i.since) {
		i.since = since
	}
	i.confirmed, i.asked = now, false
	if r.InFlight+r.Streams > 0 && a.intent.Target == 0 && !a.halted() {
		a.setTarget(a.floor(), "wake", "", "A request came while the app slept.")
		a.saveSoon()
	}
}

// reconcileSleep needs no care for a request at the very moment: the proxy queues it, and that wakes the app.
func (a *App) reconcileSleep(now time.Time) {
	i, timeout := &a.idle, a.cfg.Workers.IdleTimeout
	if a.halted() || !a.maySleep() || a.intent.Paused || a.intent.Target == 0 || a.intent.Pending != nil || a.front.changing {
		i.since = time.Time{}
		return
	}
	if i.since.IsZero() {
		i.since = now
	}
	report := &a.front.report
	switch deadline := i.since.Add(timeout); {
	case a.front.conn == nil || !a.due(now, deadline):
	case !i.confirmed.Before(deadline) && report.InFlight+report.Streams == 0:
		a.setTarget(0, "sleep", "", fmt.Sprintf("The app has had no request for %v (workers.idle_timeout), and workers.min is 0.", timeout))
		a.saveSoon()
	case !i.asked && a.due(now, i.confirmed.Add(idleRecheck)):
		i.asked = true
		a.poll()
	}
}

func (a *App) explainSleep() []string {
	switch {
	case a.asleep():
		return []string{"The app sleeps. The next request is held while it wakes; workers.min: 1 keeps it awake."}
	case a.idle.since.IsZero():
		return nil
	}
	text := fmt.Sprintf("After %v with no request the app sleeps (workers.idle_timeout)", a.cfg.Workers.IdleTimeout)
	if at := a.idle.since.Add(a.cfg.Workers.IdleTimeout); time.Until(at) >= time.Second {
		text += fmt.Sprintf("; at the earliest in %v, at %s", time.Until(at).Round(time.Second), at.UTC().Format("15:04:05 MST"))
	}
	return []string{text + "."}
}
