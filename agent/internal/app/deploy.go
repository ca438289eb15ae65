package app

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/loop"
	"github.com/scalws/scalws/agent/internal/slot"
	"github.com/scalws/scalws/agent/internal/workers"
	"github.com/scalws/scalws/policy"
)

// outcomes tell the commands that wait how things have gone. A command fails if an error is set anew while it waits.
type outcomes struct {
	// changing is set from a commit until it serves, or fails.
	changing bool
	// ofDeploy ends only the commands that deploy, and ofAll those that steer too.
	ofDeploy, ofAll *error
}

func (a *App) failDeploy(err error)   { a.outcomes.ofDeploy, a.outcomes.changing = &err, false }
func (a *App) failCommands(err error) { a.outcomes.ofAll, a.outcomes.changing = &err, false }

// goal waits for a condition, unless something fails first.
func (a *App) goal(deploys bool, met func() bool) loop.Goal {
	before, frontFailure := a.outcomes, a.front.Failure()
	return loop.Goal{Patience: a.patience(), Reached: func() (bool, error) {
		switch now, failure := &a.outcomes, a.front.Failure(); {
		case now.ofAll != before.ofAll:
			return false, *now.ofAll
		case now.ofDeploy != before.ofDeploy && deploys:
			return false, *now.ofDeploy
		case failure != nil && failure != frontFailure:
			now.changing = false
			return false, failure
		}
		return met(), nil
	}}
}

// patience allows a start_timeout each to a template and the workers, and a stop_timeout each to the proxy, the drain and the stop.
func (a *App) patience() (longest time.Duration) {
	for _, r := range [...]*release{a.intent.Serving, a.intent.Pending} {
		if r != nil {
			longest = max(longest, 2*r.Settings.Workers.StartTimeout+3*r.Settings.Workers.StopTimeout+2*loop.JobTimeout)
		}
	}
	return longest
}

// deployGoal for a restart also waits for the old slots to drain, after which only new code answers.
func (a *App) deployGoal(restart bool) loop.Goal {
	oldCodeAnswers := func(s *workers.Slot) bool {
		return s.Phase.Is(slot.Draining, slot.FinalDrain) && a.current().find(s.Revision) == nil
	}
	return a.goal(true, func() bool {
		return !a.outcomes.changing && (!restart || !slices.ContainsFunc(a.workers.Slots(), oldCodeAnswers))
	})
}

// deploy reports whether the change has a release that does not serve yet.
func (a *App) deploy(c *change, by string) bool {
	in := &a.intent
	r := &release{Revisions: c.revisions, Settings: settings{App: c.cfg}, Time: a.loop.Now.UTC(), By: by}
	if c.revisions.equal(in.Pending.revisions()) {
		in.Pending.Revisions = c.revisions // a route's count may differ
		return true
	}
	if in.Pending != nil {
		a.failDeploy(fmt.Errorf("%s: a later change replaced this one before it was ready", a.loop.ID))
	}
	in.Pending, in.DeployError = nil, ""
	switch {
	case c.revisions.equal(in.Serving.revisions()):
		in.Serving.Revisions = c.revisions
		return false
	case in.Serving == nil:
		r.Untried = true
		a.serve(r)
		// With no record, the workers found running are the best evidence of the target.
		in.Target = min(max(a.workers.Count(func(s *workers.Slot) bool { return s.InRotation() && s.Route == "" }), r.floor()), r.ceiling())
	case in.Stopped && c.afresh:
		// Nothing serves, so there is nothing to fall back on.
		r.Untried = true
		a.serve(r)
	default:
		in.Pending = r
	}
	return true
}

// pendingTarget is how many workers the pending release starts with. A sleeping app wakes, to try it.
func (a *App) pendingTarget() int {
	pending := a.intent.Pending
	if pending.Settings.Workers.KeepOnReload || pending.main().ID == a.intent.Serving.main().ID {
		return min(max(a.intent.Target, pending.floor()), pending.ceiling())
	}
	return pending.floor()
}

// cutOver moves all traffic at once, so that old and new code never share the rotation. The settings move with it.
func (a *App) cutOver() {
	pending := a.intent.Pending
	if pending == nil || !a.running || !a.closed && (a.halted() || !a.hasReady(pending, math.MaxInt)) {
		return
	}
	target, reason := a.pendingTarget(), fmt.Sprintf("Revision %s replaced %s.", pending, a.intent.Serving)
	if target < a.intent.Target && !pending.Settings.Workers.KeepOnReload {
		reason += " A new revision starts at workers.min; on_reload: keep starts it at today's target."
	}
	a.setTarget(target, "deploy", pending.By, reason)
	a.serve(pending)
	a.intent.Pending = nil
}

// hasReady reports whether each of a release's revisions has the ready slots that it wants, or at least so many.
func (a *App) hasReady(r *release, enough int) bool {
	for _, rev := range r.revisions() {
		if a.workers.Ready(rev.ID) < min(a.slotsFor(r, rev), enough) {
			return false
		}
	}
	return r != nil
}

// serves reports whether requests now reach the configured release, and it alone.
func (a *App) serves() bool {
	serving := a.intent.Serving
	return a.intent.Pending == nil && a.hasReady(serving, serving.floor()) && a.front.Serves(a.wantedFront()) &&
		!slices.ContainsFunc(a.workers.Slots(), func(s *workers.Slot) bool { return s.InRotation() && serving.find(s.Revision) == nil })
}

// noteServing ends a change that has taken effect.
func (a *App) noteServing() {
	if a.halted() {
		a.outcomes.changing = false
		return
	}
	if serving := a.intent.Serving; serving.Untried && a.intent.Target > 0 && a.hasReady(serving, 1) {
		serving.Untried = false
		a.loop.SaveDurably()
	}
	a.outcomes.changing = a.outcomes.changing && !a.serves()
}

func (a *App) workerFailed(s *workers.Slot, cause string, neverReady bool) {
	l, in := a.loop, &a.intent
	rev := a.current().find(s.Revision)
	withLog := func(text string) error {
		portIsPath := len(rev.Runtime.Command) > 0 && rev.Runtime.Socket == config.Unix
		return &loop.UnitError{Err: fmt.Errorf("%s: %s", l.ID, text), Unit: s.Unit, Since: s.Launched, PortIsPath: portIsPath}
	}
	switch {
	case in.Serving.find(s.Revision) != nil:
		if s.Failures < workers.CrashLoopAfter {
			l.Audit("crash", policy.Failed, "", cause+"; it is started again.")
		} else if s.Failures == workers.CrashLoopAfter {
			l.Audit("crash", policy.Failed, "", fmt.Sprintf("%s. After %d failures in a row this is a crash loop: starts go on, up to %v apart.",
				cause, workers.CrashLoopAfter, workers.MaxBackoff))
		}
		// A deploy that is under way may well be the cure.
		if neverReady && s.Purpose != slot.Standby && in.Pending == nil && !a.halted() {
			a.failCommands(withLog(cause))
		}
	case in.Pending.find(s.Revision) != nil:
		// The old release has served all along, under its own settings.
		in.DeployError = fmt.Sprintf("Revision %s failed: %s. Revision %s serves on.", in.Pending, cause, in.Serving)
		l.Audit("deploy", policy.Failed, in.Pending.By, in.DeployError)
		in.Pending = nil
		l.SaveDurably()
		a.failDeploy(withLog(in.DeployError))
	}
}
