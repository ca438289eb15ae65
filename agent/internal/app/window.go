package app

import (
	"time"

	"github.com/scalws/scalws/agent/internal/slot"
	"github.com/scalws/scalws/agent/internal/telemetry"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/agent/internal/workers"
	"github.com/scalws/scalws/policy"
)

// restingSave is how often an app at rest saves all the same, which mends a write that failed.
const restingSave = 5 * time.Minute

// mostUnpolled windows in a row are closed on a quiet proxy's promise. The next poll shows whether it still answers.
const mostUnpolled = 5

// window turns the proxy's cumulative counters into one snapshot an interval.
type window struct {
	// The answer to closingPoll closes the window that ended at closing.
	closingPoll uint64
	closing     time.Time

	incarnation string
	// seen is the proxy's last counters, or nil if they are unknown, and open is what the open window has counted.
	seen *wire.Counters
	open wire.Counters
	// latest is the snapshot that explains the present best, which may be an extra one.
	latest *policy.Snapshot
	// missing is set while the proxy runs and gives no stats.
	missing bool
	// expected is set once a window has ended, by when a new proxy has had time to connect.
	expected bool
	// savedAt is the last window that saved the intent for no reason but its end.
	savedAt time.Time

	// unpolled windows have been closed since the last report, which was at heardAt. The last ended at closedAt.
	unpolled          int
	heardAt, closedAt time.Time

	totals totals
}

func (a *App) reconcileWindow() {
	w := &a.window
	if a.halted() || !a.intent.Serving.listens() {
		a.loop.AbandonWindow()
		w.latest, w.expected, w.open, w.closing = nil, false, wire.Counters{}, time.Time{}
		a.forgetCPU()
		return
	}
	if a.cpu.readAt.IsZero() {
		a.readCPU()
	}
	end, ended := a.loop.WindowEnded()
	if !ended {
		return
	}
	if !w.closing.IsZero() {
		w.seen, w.open, w.missing = nil, wire.Counters{}, true // the last poll went unanswered
	}
	switch {
	case a.front.Report().Quiet && w.closing.IsZero() && w.unpolled < mostUnpolled && a.steady():
		w.unpolled, w.closedAt, w.open.Uptime = w.unpolled+1, a.loop.Now, max(w.open.Uptime, a.loop.Optimizer.Interval)
		a.closeWindow(end)
	case a.front.Connected():
		a.front.Poll()
		w.closing, w.closingPoll = end, a.front.LastPoll()
	case a.front.Resting():
		w.closing, w.missing = time.Time{}, false
		w.open.Uptime = max(w.open.Uptime, a.loop.Optimizer.Interval)
		a.closeWindow(end)
	default:
		// The proxy of a sleeping app is coming or going.
		w.closing, w.seen, w.open, w.missing = time.Time{}, nil, wire.Counters{}, w.expected && !a.asleep()
	}
	w.expected = true
}

// reported takes each of the proxy's reports, before the front has it as its latest.
func (a *App) reported(r *wire.Report, first bool) {
	a.noteTraffic(r)
	a.noteIdleness(r)
	w, interval := &a.window, a.loop.Optimizer.Interval
	if first {
		// A new proxy is asked for what the last one may have left unanswered, which holds up extra snapshots.
		if w.missing = false; !w.closing.IsZero() {
			a.front.Poll()
			w.closingPoll = a.front.LastPoll()
		}
	}
	w.totals.add(r, a.loop.Now)
	a.loop.Host.Usage.ProxyCounted(a.loop.ID, r.Incarnation, a.loop.Now.Add(-r.Counters.Uptime), r.Counters.Requests)
	if r.Incarnation != w.incarnation || w.seen == nil {
		w.seen = &r.Counters
		if r.Incarnation != w.incarnation && r.Counters.Uptime < interval {
			w.seen = &wire.Counters{}
		}
		w.incarnation = r.Incarnation
	}
	delta, _ := r.Counters.Sub(*w.seen) // Counters that went backwards count nothing.
	w.seen = &r.Counters
	if w.open.Add(delta); w.unpolled > 0 {
		w.open.Uptime -= min(w.closedAt.Sub(w.heardAt), delta.Uptime) // that time was the closed windows'
	}
	w.unpolled, w.heardAt = 0, a.loop.Now

	if !w.closing.IsZero() && r.Poll >= w.closingPoll {
		end := w.closing
		w.closing, w.missing = time.Time{}, false
		// A sliver says too little to decide on, and goes into the next window.
		if w.open.Uptime >= interval/2 && !a.halted() && a.intent.Serving.listens() {
			a.closeWindow(end)
		}
	}
	a.noteStretch(delta)
	a.sample(&delta, r)
}

func (a *App) closeWindow(end time.Time) {
	w := &a.window
	s := telemetry.Snapshot(w.open)
	a.workers.CheckKernel(s.InFlight > 0)
	a.templates.CheckKernel(true) // no request would show that one is frozen
	a.readCPU()
	a.cpu.window.Fill(&s, w.open.Served)
	a.loop.LastWindow = a.decide(end, s)
	a.intent.Costs.addWindow(a.loop.LastWindow, w.open.Served)
	w.open, a.cpu.window = wire.Counters{}, telemetry.CPU{}
}

// decide completes a snapshot, and acts on it.
func (a *App) decide(at time.Time, s policy.Snapshot) *policy.Snapshot {
	w, serving := &a.window, a.intent.Serving
	s.Time, s.Ready, s.Target, s.WaitingStarts = at.UTC(), a.ready(), a.inWorkers(a.intent.Target), a.workers.WaitingStarts(serving.main().ID)
	s.Forks = a.templates.CanFork(serving.main().ID) && a.workers.ForksCheaply(serving.main().ID)
	// While extra snapshots are being taken, a window's averages are older news.
	newest := s.Extra || !a.extras.sampler.Busy() || !a.takesExtras()
	if a.measureCores(&s, newest); newest {
		w.latest = &s
	}
	before := a.intent.Engine
	// A record without settings can leave one server under the mode that was meant for its successor.
	if target, changed := a.loop.Decide(serving.Settings.Workers.Scaling, &s); changed && !serving.main().Runtime.OneServer() {
		a.intent.Target = target
	}
	a.workers.WeighStandbys(&s)
	a.templates.Weigh(&s, a.workers)
	if !s.Extra && (!a.rests(before, &s) || at.Sub(w.savedAt).Abs() >= restingSave) {
		w.savedAt = at
		a.loop.Save()
	}
	return &s
}

// rests reports whether a window changed nothing that the next agent would miss, should this
// one be killed: at the floor, neither a streak of scale_down nor a hold keeps anything back.
func (a *App) rests(before policy.State, s *policy.Snapshot) bool {
	after := a.intent.Engine
	before.Time, before.Down.Streak = after.Time, after.Down.Streak
	before.Hold.At, before.Hold.Needs = after.Hold.At, after.Hold.Needs
	return s.Requests == 0 && s.InFlight == 0 && !a.mayShrink() && before == after
}

// steady apps have no use for news of their probes, and no workers that a proxy's silence could cost them.
func (a *App) steady() bool {
	return !a.mayShrink() && a.intent.Pending == nil && a.intent.Watch == nil && a.ready() == a.target()
}

func (a *App) mayShrink() bool {
	return max(a.intent.Target, a.intent.Engine.Hold.Advised) > a.floorNow(a.intent.Serving)
}

// ready counts the workers of the default runtime that take requests.
func (a *App) ready() int {
	return a.inWorkers(a.workers.Count(func(s *workers.Slot) bool { return s.Phase == slot.InRotation && s.Route == "" }))
}
