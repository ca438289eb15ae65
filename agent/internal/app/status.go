package app

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/slot"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/agent/internal/workers"
	"github.com/scalws/scalws/policy"
)

// Report adds the app to a status, unless it is neither configured nor on its way out.
func (a *App) Report(to *admin.Status) {
	drift := a.drift()
	a.loop.Locked(func() {
		if a.loop.Engaged() {
			status := a.status()
			status.Warnings = append(status.Warnings, drift...)
			to.Apps = append(to.Apps, status)
		}
	})
}

func (a *App) status() admin.App {
	cfg := a.settings()
	scaling := cfg.Workers.Scaling
	status := admin.App{
		ID: a.loop.ID, State: a.state, Since: a.since.UTC(), Listen: cfg.Listen, Mode: string(scaling.Mode), Paused: a.intent.Paused,
		Min: scaling.Min, Max: scaling.Max, TargetConcurrency: scaling.TargetConcurrency,
		Ready: a.ready(), Target: a.target(), Window: a.loop.LastWindow, LastDecision: a.intent.Decision,
		OOMKills: a.intent.OOMKills, Why: a.why(), Warnings: a.warnings(), Slots: []admin.Slot{},
	}
	if serving := a.intent.Serving; serving != nil {
		status.Runtime = serving.main().Runtime.Type
	}
	if a.running {
		status.Policy, status.Revision = "none", a.intent.Serving.main().ID
		if scaling.Policy != nil {
			status.Policy = scaling.Policy.Name()
		}
	}
	for _, s := range a.workers.Slots() {
		shown := s.Show()
		shown.InFlight, shown.Forked = a.front.InFlight(s), s.Forked()
		if why := s.WhyNotForked(); why != "" && shown.Detail == "" && a.templates.Has(s.Revision) {
			shown.Detail = "booted by itself: " + wire.Printable(why, wire.MaxDetail)
		}
		if s.Phase == slot.Frozen {
			status.Standby++
			shown.MemoryBytes = a.loop.MemoryBytes(s.Cgroup())
		}
		status.Slots = append(status.Slots, shown)
	}
	for _, s := range a.templates.Slots() {
		shown := s.Show()
		shown.MemoryBytes = a.loop.MemoryBytes(s.Cgroup())
		status.Templates = append(status.Templates, shown)
	}
	for _, name := range slices.Sorted(maps.Keys(a.background)) {
		b := a.background[name].Status()
		status.Background = append(status.Background, b)
		for _, warning := range b.Warnings {
			status.Warnings = append(status.Warnings, b.ID+": "+warning)
		}
	}
	status.Jobs = a.jobs.Status()
	for _, job := range status.Jobs {
		if last := job.LastRun; last != nil && !last.Succeeded {
			status.Warnings = append(status.Warnings, fmt.Sprintf("The last run of the job %s %s. See scalwsctl logs %s.", job.Name, last.Outcome, a.loop.ID))
		}
	}
	return status
}

// Notes are what a deploy that has succeeded should tell all the same.
func (a *App) Notes() (notes, warnings []string) {
	a.loop.Locked(func() {
		if a.stretches.kept != "" {
			notes, a.stretches.kept = []string{a.stretches.kept}, ""
		}
		warnings = a.doubts()
	})
	return notes, warnings
}

// target is in workers, and 0 for an app that takes no more requests.
func (a *App) target() int {
	if a.halted() {
		return 0
	}
	return a.inWorkers(a.intent.Target)
}

// Workers is the cheap part of the status. It reports false for an app that does not run.
func (a *App) Workers() (ready, target int, running bool) {
	a.loop.Locked(func() { ready, target, running = a.ready(), a.target(), a.running })
	return ready, target, running
}

func (a *App) summary() admin.AppState {
	switch {
	case a.closed && a.empty():
		return admin.AppStopped
	case a.halted():
		return admin.AppStopping
	case a.front.Failure() != nil, a.intent.Serving.Before == beforeFailed:
		return admin.AppFailed
	case a.intent.Pending != nil, a.unprepared() != nil:
		return admin.AppDeploying
	case slices.ContainsFunc(a.workers.Slots(), func(s *workers.Slot) bool { return s.InCrashLoop() && s.Purpose != slot.Standby }):
		return admin.AppCrashLoop
	case a.asleep():
		return admin.AppSleeping
	case !a.intent.Serving.listens() && a.backgroundCrashes():
		return admin.AppCrashLoop
	case a.ready() == 0 && (a.intent.Serving.listens() || a.intent.Serving.Untried):
		return admin.AppStarting
	default:
		return admin.AppRunning
	}
}

func (a *App) doubts() []string {
	return slices.Concat(a.templates.Refusals(), a.front.Doubts(a.workers.Slots()), a.explainRejection())
}

func (a *App) warnings() []string {
	warnings, slots := append([]string{}, a.front.Warnings()...), slices.Concat(a.templates.Slots(), a.workers.Slots())
	warnings = append(warnings, a.doubts()...)
	if a.intent.DeployError != "" {
		warnings = append(warnings, a.intent.DeployError)
	}
	warnings = append(warnings, workers.Warnings(slots)...)
	if err := a.jobs.Failure(); err != nil {
		warnings = append(warnings, "A job does not run, since "+err.Error()+".")
	}
	if a.window.missing && !a.halted() && a.intent.Serving.listens() && !a.asleep() {
		warnings = append(warnings, "The proxy gives no stats, so the target holds. See journalctl -u "+a.front.ProxyUnit()+".")
	}
	return warnings
}

// why leaves the rules to the engine, and adds what only the agent knows.
func (a *App) why() []string {
	l := a.loop
	switch {
	case !a.running:
		return []string{"The app is being taken down."}
	case a.intent.Stopped:
		return []string{"The app was stopped by hand. scalwsctl start " + l.ID + " starts it."}
	case !a.intent.Serving.listens():
		return append(a.explainDeploy(), "The app has no address, and so no web workers.")
	}
	why := []string{cmp.Or(l.Origin("target"), fmt.Sprintf("The target has been %d since the app started.", a.target()))}
	why = slices.Concat(why, a.explainDeploy(), a.workers.ExplainWaits(), policy.ExplainSchedule(a.settings().Workers.Scaling, l.Now))
	if !a.asleep() && a.ready() < a.target() && a.templates.Awaited(a.intent.Serving.main().ID) {
		why = append(why, "A start waits for the template, which has yet to import the app.")
	}
	if a.settings().Workers.Standby > 0 {
		why = append(why, a.workers.ExplainStandbys(a.wantedStandbys())...)
	}
	if why = append(why, a.explainSleep()...); a.asleep() {
		return append(why, a.templates.ExplainSleep(a.intent.Serving.main().ID)...)
	}
	var now *policy.Snapshot
	if a.window.latest != nil {
		now = new(*a.window.latest)
		now.Ready, now.Target = a.ready(), a.target()
	}
	return append(why, l.Explain(a.settings().Workers.Scaling, now)...)
}
