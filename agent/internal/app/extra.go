package app

import (
	"time"

	"github.com/scalws/scalws/agent/internal/telemetry"
	"github.com/scalws/scalws/policy"
)

// extras are the snapshots between windows, for a policy that follows load as it comes.
type extras struct {
	sampler telemetry.Sampler
	// taken is when the last was. asked is set while the proxy is being polled for the next.
	taken time.Time
	asked bool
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

// sample follows a report. wasBusy is whether there was traffic before it.
func (a *App) sample(wasBusy bool, now time.Time) {
	e, w := &a.extras, &a.window
	wanted := e.asked || !wasBusy && e.sampler.Busy()
	e.asked = false
	// One that came between a window's end and its snapshot would make time run backwards.
	if !a.takesExtras() || !wanted || !w.closing.IsZero() || !now.Before(w.end) {
		return
	}
	e.taken = now
	a.decide(now.Truncate(time.Microsecond), e.sampler.Snapshot())
}
