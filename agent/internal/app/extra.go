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
	// takenAt is when the last was. asked is set while the proxy is being polled for the next.
	takenAt time.Time
	asked   bool
	// following is false until a report has come since the proxy was told to nudge.
	following bool
}

func (a *App) takesExtras() bool {
	scaling := &a.settings().Workers.Scaling
	return scaling.Rules.Hold > 0 && scaling.Policy != nil && scaling.Mode != policy.Off &&
		!a.halted() && a.intent.Serving.listens() && !a.intent.Paused && a.loop.Optimizer.Enabled
}

// reconcileExtras polls while something could change. After a lull the proxy speaks first.
func (a *App) reconcileExtras() {
	e := &a.extras
	if !a.takesExtras() || e.asked || !a.front.Connected() {
		return
	}
	if gap := e.sampler.Gap(a.mayShrink()); gap > 0 && a.loop.Due(e.takenAt.Add(gap)) {
		e.asked = true
		a.front.Poll()
	}
}

// sample takes a report, and what was counted since the one before.
func (a *App) sample(delta *wire.Counters, r *wire.Report) {
	e, now := &a.extras, a.loop.Now
	wanted, wasFollowing := e.asked || !e.sampler.Busy() && delta.Requests > 0, e.following
	e.asked, e.following = false, a.takesExtras()
	if !wasFollowing || delta.Uptime == 0 {
		e.sampler.Resume()
		e.takenAt = now
		return
	}
	if wanted && a.cpuIsDue() {
		a.readCPU()
	}
	e.sampler.Add(delta, r.InFlight, r.Queued)
	// One that came between a window's end and its snapshot would make time run backwards.
	if !e.following || !wanted || !a.window.closing.IsZero() || a.loop.WindowIsOver() {
		return
	}
	e.takenAt = now
	a.decide(now.Truncate(time.Microsecond), e.sampler.Snapshot())
}
