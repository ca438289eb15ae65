package app

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/loop"
	"github.com/scalws/scalws/agent/internal/runtimes"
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
	// verdict fails a deploy that its watch has found worse, once the old release serves again.
	verdict error
}

func (a *App) failDeploy(err error) {
	o := &a.outcomes
	o.ofDeploy, o.changing, o.verdict = new(errors.Join(o.verdict, err)), false, nil
}

func (a *App) failCommands(err error) {
	a.outcomes.ofAll, a.outcomes.changing, a.outcomes.verdict = &err, false, nil
}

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
// A deploy that is watched may take as long again to return.
func (a *App) patience() (longest time.Duration) {
	for _, r := range a.held() {
		cfg := r.Settings
		needed := 2*cfg.Workers.StartTimeout + 3*cfg.Workers.StopTimeout + 2*loop.JobTimeout
		if cfg.Deploy.Watch > 0 {
			needed = 2*needed + cfg.Deploy.Watch
		}
		if r.Before != "" {
			needed += 2 * cfg.Deploy.Timeout // an earlier one may have to end first
		}
		longest = max(longest, needed)
	}
	var stop time.Duration
	for _, b := range a.background {
		stop = max(stop, b.StopTimeout())
	}
	return longest + stop
}

// deployGoal for a restart also waits for the old slots to drain, after which only new code answers.
// It does not wait for background workers that finish a job.
func (a *App) deployGoal(restart, deploys bool) loop.Goal {
	oldCodeAnswers := func(s *workers.Slot) bool {
		return s.Phase.Is(slot.Draining, slot.FinalDrain) && a.current().find(s.Revision) == nil
	}
	goal := a.goal(true, func() bool {
		return !a.outcomes.changing && (!deploys || a.intent.Watch == nil) && a.jobs.Settled() &&
			(!restart || !slices.ContainsFunc(a.workers.Slots(), oldCodeAnswers))
	})
	reached, earlier := goal.Reached, a.jobs.Failure()
	goal.Reached = func() (bool, error) {
		if failure := a.jobs.Failure(); failure != nil && failure != earlier { //nolint:errorlint // each failure is a new value
			return false, fmt.Errorf("%s: %w", a.loop.ID, failure)
		}
		return reached()
	}
	return goal
}

// deploy reports whether the change has a release that does not serve yet.
func (a *App) deploy(c *change, by string) bool {
	in, r := &a.intent, c.release
	r.Time, r.By = a.loop.Now.UTC(), by
	if slices.Equal(r.ids(), in.Pending.ids()) {
		in.Pending.Revisions = r.Revisions // a route's count may differ
		return true
	}
	// A reload that changes nothing must not undo a return that is under way.
	if in.Pending != nil && in.Pending.Return != nil && slices.Equal(r.ids(), in.Serving.ids()) {
		return false
	}
	for _, same := range a.held() {
		if same.main().ID == r.main().ID {
			r.Before, r.BeforeSince, r.Time, r.By = same.Before, same.BeforeSince, same.Time, same.By
		}
	}
	if r.companion(runtimes.Before, "deploy") == nil {
		r.Before = ""
	} else if !slices.ContainsFunc(a.held(), func(same *release) bool { return same.main().ID == r.main().ID }) || r.Before == beforeFailed {
		r.Before = beforeDue
	}
	a.dropPending()
	if slices.Equal(r.ids(), in.Serving.ids()) {
		in.Serving.Revisions = r.Revisions
		return false
	}
	switch in.Rejected = nil; {
	case in.Serving == nil:
		r.Untried = true
		a.serve(r)
		// With no record, the workers found running are the best evidence of the target.
		in.Target = min(max(a.workers.Count(func(s *workers.Slot) bool { return s.InRotation() && s.Route == "" }), r.floor()), r.ceiling())
	case in.Stopped && c.afresh, in.Serving.Before != "":
		// Nothing serves, so there is nothing to fall back on.
		r.Untried = true
		a.serve(r)
	default:
		a.endWatch("a later deploy began")
		in.Pending = r
	}
	return true
}

func (a *App) dropPending() {
	if a.intent.Pending != nil {
		a.failDeploy(fmt.Errorf("%s: a later change replaced this one before it was ready", a.loop.ID))
	}
	a.intent.Pending, a.intent.DeployError = nil, ""
}

// pendingTarget is how many workers the pending release starts with. A sleeping app wakes, to try it.
// Fewer workers would make a release that is watched look slower.
func (a *App) pendingTarget() int {
	pending, serving := a.intent.Pending, a.intent.Serving
	switch cfg := pending.Settings; {
	case pending.Revisions.equal(serving.Revisions):
		return min(max(a.intent.Target, pending.lowest()), pending.ceiling())
	case cfg.Workers.KeepOnReload || cfg.Deploy.Watch > 0 || pending.Return != nil || pending.main().ID == serving.main().ID:
		return min(max(a.intent.Target, a.floorNow(pending)), pending.ceiling())
	}
	return a.floorNow(pending)
}

// cutOver moves all traffic at once, so that old and new code never share the rotation. The settings,
// the background workers and the jobs move with it.
func (a *App) cutOver() {
	pending, old := a.intent.Pending, a.intent.Serving
	if pending == nil || !a.running || !a.closed && (a.halted() || !a.takesRequests(pending) || !a.backgroundIsProven()) {
		return
	}
	target, rule, by, reason := a.pendingTarget(), "deploy", pending.By, fmt.Sprintf("Revision %s replaced %s.", pending, old)
	switch {
	case pending.Return != nil:
		rule, by, reason = "rollback", pending.Return.By, fmt.Sprintf("Revision %s serves again, in place of %s.", pending, old)
		pending.Return, old.RolledBack = nil, true
	case pending.Revisions.equal(old.Revisions):
		by, reason = "", fmt.Sprintf("The commands beside revision %s were changed.", pending)
	case target < a.intent.Target && pending.listens() && !pending.Settings.Workers.KeepOnReload:
		reason += " A new revision starts at workers.min; on_reload: keep starts it at today's target."
		fallthrough
	default:
		a.beginWatch()
	}
	a.setTarget(target, rule, by, reason)
	a.serve(pending)
	a.intent.Pending = nil
}

// takesRequests reports whether the pending release could. One that a watch returns to need not have all its workers.
func (a *App) takesRequests(pending *release) bool {
	enough := math.MaxInt
	if pending.Return != nil && pending.Return.By == "" {
		enough = 1
	}
	return pending.Before == "" && a.hasReady(pending, enough)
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
	if !serving.listens() {
		return a.intent.Pending == nil && a.hasStarted() && a.front.Down()
	}
	return a.intent.Pending == nil && a.hasReady(serving, serving.floor()) && a.front.Serves(a.wantedFront()) && (!serving.Untried || a.hasStarted()) &&
		!slices.ContainsFunc(a.workers.Slots(), func(s *workers.Slot) bool { return s.InRotation() && serving.find(s.Revision) == nil })
}

// hasStarted reports whether the serving release has shown that it can run.
func (a *App) hasStarted() bool {
	serving := a.intent.Serving
	for _, b := range a.background {
		if serving.Untried && !b.Started() {
			return false
		}
	}
	return serving.Before == "" && (!serving.listens() || a.intent.Target > 0 && a.hasReady(serving, 1))
}

// noteServing ends a change that has taken effect.
func (a *App) noteServing() {
	o := &a.outcomes
	if a.halted() {
		o.changing = false
		return
	}
	if serving := a.intent.Serving; serving.Untried && a.hasStarted() {
		serving.Untried = false
		a.loop.SaveDurably()
	}
	if o.changing = o.changing && !a.serves(); !o.changing && o.verdict != nil {
		a.failDeploy(nil)
	}
}

func (a *App) workerFailed(s *workers.Slot, cause string, neverReady bool) {
	if a.intent.Serving.has(s.Revision) {
		a.workers.AuditCrash(s, cause)
	}
	a.unitFailed(s, cause, neverReady)
}

// unitFailed fails the commands that wait for a slot, and reports whether that has ended a deploy.
func (a *App) unitFailed(s *workers.Slot, cause string, neverReady bool) (endedDeploy bool) {
	in, failure := &a.intent, loop.UnitError{Unit: s.Unit, Since: s.Launched}
	rev := a.current().find(s.Revision)
	if rev != nil {
		failure.PortIsPath = len(rev.Runtime.Command) > 0 && rev.Runtime.Socket == config.Unix
	}
	switch {
	case in.Serving.has(s.Revision):
		// A deploy that is under way may well be the cure.
		if neverReady && s.Purpose != slot.Standby && in.Pending == nil && in.Watch == nil && !a.halted() && (rev != nil || in.Serving.Untried) {
			failure.Err = fmt.Errorf("%s: %s", a.loop.ID, cause)
			a.failCommands(&failure)
		}
	case in.Pending.has(s.Revision):
		a.failPending(cause, failure)
		return true
	}
	return false
}

// failPending ends a deploy. The old release keeps its own settings.
func (a *App) failPending(cause string, failure loop.UnitError) {
	in, goesOn := &a.intent, "serves on"
	if a.yields(in.Serving) {
		goesOn = "is started again"
	}
	in.DeployError = fmt.Sprintf("Revision %s failed: %s. Revision %s %s.", in.Pending, cause, in.Serving, goesOn)
	a.loop.Audit("deploy", policy.Failed, in.Pending.By, in.DeployError)
	in.Pending, failure.Err = nil, fmt.Errorf("%s: %s", a.loop.ID, in.DeployError)
	a.loop.SaveDurably()
	a.failDeploy(&failure)
}
