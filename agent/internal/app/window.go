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
	// polls counts the requests for counters. The answer to closingPoll closes the window that ended at closing.
	polls, closingPoll uint64
	closing            time.Time

	incarnation string
	// seen is the proxy's last counters, or nil if they are unknown, and open is what the open window has counted.
	seen *wire.Counters
	open wire.Counters
	// last is the last window's snapshot. latest may be an extra one.
	last, latest *policy.Snapshot
	// missing is set while the proxy runs and gives no stats.
	missing bool
	// expected is set once a window has ended, by when a new proxy has had time to connect.
	expected    bool
	workerBytes uint64
	// tenantKills is the slice's count of OOM kills when the slots were last searched.
	tenantKills uint64
	// saved is the last window that saved the intent for no reason but its end.
	saved time.Time

	totals totals
}

func (a *App) reconcileWindow(now time.Time) {
	w, interval := &a.window, a.optimizer.Interval
	if a.halted() {
		w.end, w.last, w.latest, w.expected, w.open = time.Time{}, nil, nil, false, wire.Counters{}
		a.cpu = cpu{}
		a.host.Cores.Report(a.owner(), 0)
		return
	}
	if a.cpu.readAt.IsZero() {
		a.readCPU(now)
	}
	if !a.alarm.WindowEnded(now, &w.end, interval) {
		return
	}
	if !w.closing.IsZero() {
		w.seen, w.open, w.missing = nil, wire.Counters{}, true // the last poll went unanswered
	}
	end := now.Truncate(interval)
	switch f := &a.front; {
	case f.conn != nil:
		w.closing, w.closingPoll = end, a.poll()
	case f.proxy.known && f.proxy.state.Down() && f.socket.state.Running():
		w.closing, w.missing = time.Time{}, false
		w.open.Uptime = max(w.open.Uptime, interval) // any request since would have started the proxy
		a.closeWindow(end)
	default:
		// The proxy of a sleeping app is coming or going.
		w.closing, w.seen, w.open, w.missing = time.Time{}, nil, wire.Counters{}, w.expected && !a.asleep()
	}
	w.expected = true
}

// poll asks the connected proxy for a report, and returns the number that it will echo, or exceed.
func (a *App) poll() uint64 {
	a.window.polls++
	a.front.conn.Send(wire.Order{Poll: a.window.polls})
	return a.window.polls
}

// resumeWindow asks a new proxy for what the last one may have left unanswered, which holds up extra snapshots.
func (a *App) resumeWindow() {
	w := &a.window
	if w.missing = false; !w.closing.IsZero() {
		w.closingPoll = a.poll()
	}
}

func (a *App) reported(r wire.Report, now time.Time) {
	w, interval := &a.window, a.optimizer.Interval
	w.totals.add(&r, now)
	if r.Incarnation != w.incarnation || w.seen == nil {
		w.seen = &r.Counters
		if r.Incarnation != w.incarnation && r.Counters.Uptime < interval {
			w.seen = &wire.Counters{}
		}
		w.incarnation = r.Incarnation
	}
	delta, _ := r.Counters.Sub(*w.seen) // Counters that went backwards count nothing.
	w.seen = &r.Counters
	w.open.Add(delta)

	if !w.closing.IsZero() && r.Poll >= w.closingPoll {
		end := w.closing
		w.closing, w.missing = time.Time{}, false
		// A sliver says too little to decide on, and goes into the next window.
		if w.open.Uptime >= interval/2 && !a.halted() {
			a.closeWindow(end)
		}
	}
	a.sample(&delta, &r, now)
}

func (a *App) closeWindow(end time.Time) {
	w := &a.window
	s := telemetry.Snapshot(w.open)
	a.readCPU(time.Now())
	a.cpu.window.Fill(&s, w.open.Served)
	w.last = a.decide(end, s)
	w.open, a.cpu.window = wire.Counters{}, telemetry.CPU{}
	a.findOOMKills()
}

// decide completes a snapshot, and acts on it.
func (a *App) decide(at time.Time, s policy.Snapshot) *policy.Snapshot {
	s.Time, s.App = at.UTC(), a.id
	s.Ready, s.Target = a.ready(), a.workers(a.intent.Target)
	s.Paused = a.intent.Paused || !a.optimizer.Enabled
	a.tenant.Measure(&s)
	a.measureCores(&s)
	a.weighStandbys(&s)
	if s.Extra || !a.extras.sampler.Busy() || !a.takesExtras() {
		a.window.latest = &s
	}

	before := a.intent.Engine
	var entries []admin.Entry
	a.intent.Engine, entries = a.host.Decide(a.cfg.Workers.Scaling, a.intent.Engine, s)
	for _, entry := range entries {
		a.intent.Decision = &entry
		// A server that still serves after a failed deploy is not scaled, whatever the mode.
		if entry.Changes() && !a.intent.Serving[0].Runtime.OneServer() {
			a.intent.Target, a.intent.Change = entry.New, &entry
		}
	}
	if len(entries) > 0 {
		a.saveSoon()
	} else if !s.Extra && (!a.rests(before, &s) || at.Sub(a.window.saved).Abs() >= restingSave) {
		a.window.saved = at
		a.host.Store.Put(a.record(), a.intent)
	}
	return &s
}

// restingSave is how often an app at rest saves all the same, which mends a write that failed.
const restingSave = 5 * time.Minute

// rests reports whether a window changed nothing that the next agent would miss, should this
// one be killed: at the floor, neither a streak of scale_down nor a hold keeps anything back.
func (a *App) rests(before policy.State, s *policy.Snapshot) bool {
	after := a.intent.Engine
	before.Time, before.Down.Streak = after.Time, after.Down.Streak
	before.Hold.At, before.Hold.Needs = after.Hold.At, after.Hold.Needs
	return s.Requests == 0 && s.InFlight == 0 && max(a.intent.Target, after.Hold.Advised) <= a.floor() && before == after
}

// ready counts the workers of the default runtime that take requests.
func (a *App) ready() int {
	return a.workers(a.countSlots(func(s *slot) bool { return s.phase == ready && s.inDefaultRotation() }))
}
