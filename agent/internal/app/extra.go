package app

import (
	"time"

	"github.com/scalws/scalws/agent/internal/telemetry"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/policy"
)

// extras are the snapshots between windows, for a policy that follows load as it comes.
type extras struct {
	sampler telemetry.Sampler
	// taken is when the last was. asked is set while the proxy is being polled for the next.
	taken time.Time
	asked bool
	// following is false until a report has come since the proxy was told to nudge.
	following bool
}

func (a *App) takesExtras() bool {
	scaling := &a.cfg.Workers.Scaling
	return scaling.Rules.Hold > 0 && scaling.Policy != nil && scaling.Mode != policy.Off &&
		!a.halted() && !a.intent.Paused && a.optimizer.Enabled
}

// reconcileExtras polls while something could change. After a lull the proxy speaks first.
func (a *App) reconcileExtras(now time.Time) {
	e := &a.extras
	if !a.takesExtras() || e.asked || a.front.conn == nil {
		return
	}
	mayShrink := max(a.intent.Target, a.intent.Engine.Hold.Advised) > a.floor()
	if gap := e.sampler.Gap(mayShrink); gap > 0 && a.due(now, e.taken.Add(gap)) {
		e.asked = true
		a.poll()
	}
}

// sample takes a report, and what was counted since the one before.
func (a *App) sample(delta *wire.Counters, r *wire.Report, now time.Time) {
	e, w := &a.extras, &a.window
	wanted, wasFollowing := e.asked || !e.sampler.Busy() && delta.Requests > 0, e.following
	e.asked, e.following = false, a.takesExtras()
	if !wasFollowing || delta.Uptime == 0 {
		e.sampler.Resume()
		e.taken = now
		return
	}
	if wanted {
		a.readCPUIfDue(now)
	}
	e.sampler.Add(delta, r.InFlight, r.Queued)
	// One that came between a window's end and its snapshot would make time run backwards.
	if !e.following || !wanted || !w.closing.IsZero() || !now.Before(w.end) {
		return
	}
	e.taken = now
	a.decide(now.Truncate(time.Microsecond), e.sampler.Snapshot())
}
