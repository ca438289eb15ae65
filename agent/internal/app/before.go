package app

import (
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/internal/loop"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

const beforeStopTimeout = 30 * time.Second

// A beforeStage says how far a release's deploy.before has come. It is saved as begun before the start, so that none runs twice.
type beforeStage string

const (
	beforeDue    beforeStage = "due"
	beforeBegun  beforeStage = "begun"
	beforeFailed beforeStage = "failed"
)

// unprepared returns the release that waits for its deploy.before, or nil.
func (a *App) unprepared() *release {
	if held := a.held(); !a.halted() && (held[0].Before == beforeDue || held[0].Before == beforeBegun) {
		return held[0]
	}
	return nil
}

func (a *App) beforeUnit(revision string) string {
	return units.BeforeName(a.loop.TenantName, a.loop.Name, revision)
}

func (a *App) runsBefore(revision string) bool {
	if len(a.befores) == 0 {
		return false
	}
	_, runs := a.befores[a.beforeUnit(revision)]
	return runs
}

func isUnderWay(s *units.State) bool { return s == nil || s.Job || !s.Down() && s.Sub != "exited" }

// reconcileBefore lets the command of a deploy that was replaced run to its end, since half a migration is worse than a whole one.
func (a *App) reconcileBefore() {
	l, awaited := a.loop, ""
	// A stop must settle the outcome too, or the next deploy would be failed with it.
	if held := a.held(); len(held) > 0 && held[0].Before == beforeBegun {
		unit := a.beforeUnit(held[0].companion(runtimes.Before, "deploy").ID)
		if a.awaitBefore(held[0], unit); held[0].Before == beforeBegun && !a.halted() {
			awaited = unit
		}
	}
	for unit, state := range a.befores {
		switch {
		case l.Busy(unit) || unit == awaited:
		case state != nil && state.Active == "inactive" && !state.Job:
			delete(a.befores, unit)
		case state != nil && (a.halted() || !isUnderWay(state)):
			a.befores[unit] = nil
			l.Stop(unit, "", beforeStopTimeout, 0, func(error) {}) // its state shows whether that is to be repeated
		}
	}
	if r := a.unprepared(); r != nil && r.Before == beforeDue && len(a.befores) == 0 {
		a.startBefore(r)
	}
}

func (a *App) startBefore(r *release) {
	l, rev := a.loop, r.companion(runtimes.Before, "deploy")
	unit := a.beforeUnit(rev.ID)
	if err := l.WriteRevision(rev); err != nil {
		a.failBefore(r, unit, "did not start: "+err.Error())
		return
	}
	r.Before, r.BeforeSince, a.befores[unit] = beforeBegun, l.Now.UTC(), nil
	l.SaveDurably()
	l.Run(unit, loop.JobTimeout, l.Host.Systemd.Start, func(error) { a.befores[unit] = nil }) // its state shows how that went
}

func (a *App) awaitBefore(r *release, unit string) {
	l := a.loop
	switch state, seen := a.befores[unit]; {
	case !seen:
		a.befores[unit] = nil
		l.Observe(unit)
	case l.Busy(unit) || isUnderWay(state):
	case state.Active == "inactive":
		a.failBefore(r, unit, "was cut short, or never started")
	case state.TimedOut():
		a.failBefore(r, unit, fmt.Sprintf("ran past deploy.timeout, %v, and was stopped", r.Settings.Deploy.Timeout))
	case !state.Succeeded():
		a.failBefore(r, unit, state.Exit())
	default:
		l.Audit("deploy", policy.Outcome, r.By, fmt.Sprintf("The deploy.before command of revision %s succeeded.", r))
		r.Before, r.BeforeSince = "", time.Time{}
		l.SaveDurably()
	}
}

func (a *App) failBefore(r *release, unit, how string) {
	cause, failure := "its deploy.before command "+how, loop.UnitError{Unit: unit, Since: r.BeforeSince}
	if r.Before = beforeFailed; r == a.intent.Pending {
		a.failPending(cause, failure)
		return
	}
	a.intent.DeployError = fmt.Sprintf("Revision %s failed: %s. No worker is started until a deploy succeeds.", r, cause)
	a.loop.Audit("deploy", policy.Failed, r.By, a.intent.DeployError)
	a.loop.SaveDurably()
	if !a.halted() {
		failure.Err = fmt.Errorf("%s: %s", a.loop.ID, a.intent.DeployError)
		a.failCommands(&failure)
	}
}
