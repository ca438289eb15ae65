package app

import (
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/telemetry"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/policy"
)

// window turns the proxy's cumulative counters into one snapshot an interval.
type window struct {
	// end is when the open window closes.
	end time.Time
	// poll is the request for counters that closes the window that ended at closing.
	poll    uint64
	closing time.Time

	incarnation string
	// base is the counters when the open window began, or nil if they are unknown.
	base *wire.Counters
	last *policy.Snapshot
	// missing is set while the proxy runs and gives no stats.
	missing bool
	// expected is set once a window has ended, by when a new proxy has had time to connect.
	expected    bool
	workerBytes uint64
	// tenantKills is the slice's count of OOM kills when the slots were last searched.
	tenantKills uint64
}

func (a *App) reconcileWindow(now time.Time) {
	w, interval := &a.window, a.optimizer.Interval
	if a.halted() {
		w.end, w.last, w.expected = time.Time{}, nil, false
		return
	}
	if !a.alarm.WindowEnded(now, &w.end, interval) {
		return
	}
	if !w.closing.IsZero() {
		w.base, w.missing = nil, true // the last poll went unanswered
	}
	end := now.Truncate(interval)
	switch f := &a.front; {
	case f.conn != nil:
		w.poll++
		w.closing = end
		f.conn.Send(wire.Order{Poll: w.poll})
	case f.proxy.known && f.proxy.state.Down() && f.socket.state.Running():
		w.closing, w.missing = time.Time{}, false
		a.decide(end, wire.Counters{}) // any request would have started the proxy
	default:
		w.closing, w.base, w.missing = time.Time{}, nil, w.expected
	}
	w.expected = true
}

func (a *App) reported(r wire.Report) {
	w, interval := &a.window, a.optimizer.Interval
	if r.Incarnation != w.incarnation || w.base == nil {
		w.base = &r.Counters
		if r.Incarnation != w.incarnation && r.Counters.Uptime < interval {
			w.base = &wire.Counters{}
		}
		w.incarnation = r.Incarnation
	}
	if w.closing.IsZero() || r.Poll != w.poll {
		return
	}
	end := w.closing
	w.closing, w.missing = time.Time{}, false
	delta, ok := r.Counters.Sub(*w.base)
	// A sliver says too little to decide on, and goes into the next window.
	if ok && delta.Uptime < interval/2 {
		return
	}
	w.base = &r.Counters
	if ok && !a.halted() {
		a.decide(end, delta)
	}
}

func (a *App) decide(end time.Time, counters wire.Counters) {
	s := telemetry.Snapshot(counters)
	s.Time, s.App = end.UTC(), a.id
	s.Ready, s.Target = a.ready(), a.workers(a.intent.Target)
	s.Paused = a.intent.Paused || !a.optimizer.Enabled
	a.tenant.Measure(&s)
	a.findOOMKills()
	a.window.last = &s

	var entries []admin.Entry
	a.intent.Engine, entries = a.host.Decide(a.cfg.Workers.Scaling, a.intent.Engine, s)
	if len(entries) == 0 {
		a.host.Store.Put(a.record(), a.intent)
		return
	}
	for _, entry := range entries {
		a.intent.Decision = &entry
		// A server that still serves after a failed deploy is not scaled, whatever the mode.
		if entry.Changes() && !a.intent.Serving[0].Runtime.OneServer() {
			a.intent.Target, a.intent.Change = entry.New, &entry
		}
	}
	a.saveSoon()
}

// ready counts the workers of the default runtime that take requests.
func (a *App) ready() int {
	return a.workers(a.countSlots(func(s *slot) bool { return s.phase == ready && s.inDefaultRotation() }))
}
