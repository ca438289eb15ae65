package app

import (
	"cmp"
	"fmt"
	"slices"
	"time"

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
		shown := show(s)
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
		shown := show(s)
		shown.MemoryBytes = a.loop.MemoryBytes(s.Cgroup())
		status.Templates = append(status.Templates, shown)
	}
	return status
}

func show(s *workers.Slot) admin.Slot {
	return admin.Slot{Unit: s.Unit, Route: s.Route, State: slotState(s), PID: s.Process.PID, Since: s.Since.UTC(), Detail: s.Detail}
}

// Notes are what a deploy that has succeeded should tell all the same.
func (a *App) Notes() (notes []string) {
	a.loop.Locked(func() { notes = a.doubts() })
	return notes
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

func slotState(s *workers.Slot) admin.SlotState {
	switch {
	case s.Failed():
		return admin.SlotFailed
	case s.Phase.Is(slot.Starting, slot.Unready, slot.Thawing):
		return admin.SlotStarting
	case s.Phase.Is(slot.Ready, slot.InRotation):
		return admin.SlotReady
	case s.Phase == slot.Frozen:
		return admin.SlotStandby
	}
	return admin.SlotDraining
}

func (a *App) summary() admin.AppState {
	switch {
	case a.closed && a.empty():
		return admin.AppStopped
	case a.halted():
		return admin.AppStopping
	case a.front.Failure() != nil:
		return admin.AppFailed
	case a.intent.Pending != nil:
		return admin.AppDeploying
	case slices.ContainsFunc(a.workers.Slots(), func(s *workers.Slot) bool { return s.InCrashLoop() && s.Purpose != slot.Standby }):
		return admin.AppCrashLoop
	case a.asleep():
		return admin.AppSleeping
	case a.ready() == 0:
		return admin.AppStarting
	default:
		return admin.AppRunning
	}
}

func (a *App) doubts() []string {
	return append(a.templates.Refusals(), a.front.Doubts(a.workers.Slots())...)
}

func (a *App) warnings() []string {
	warnings, slots := append([]string{}, a.front.Warnings()...), slices.Concat(a.templates.Slots(), a.workers.Slots())
	warnings = append(warnings, a.doubts()...)
	if a.intent.DeployError != "" {
		warnings = append(warnings, a.intent.DeployError)
	}
	if i := slices.IndexFunc(slots, (*workers.Slot).InCrashLoop); i >= 0 {
		s := slots[i]
		warnings = append(warnings, fmt.Sprintf("%s is in a crash loop: it has failed %d times in a row. See journalctl -u %s.", s.Unit, s.Failures, s.Unit))
	}
	if i := slices.IndexFunc(slots, (*workers.Slot).TooYoungToRecycle); i >= 0 {
		warnings = append(warnings, slots[i].Unit+" is over workers.max_memory too soon after its start to be recycled. Raise the limit.")
	}
	if a.window.missing && !a.halted() && !a.asleep() {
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
	}
	why := []string{cmp.Or(l.Origin("target"), fmt.Sprintf("The target has been %d since the app started.", a.target()))}
	if refusal := a.workers.OverBudget(); refusal != "" {
		why = append(why, "A slot waits to start: "+refusal+".")
	}
	if !a.asleep() && a.ready() < a.target() && a.templates.Awaited(a.intent.Serving.main().ID) {
		why = append(why, "A start waits for the template, which has yet to import the app.")
	}
	if l.WaitsToBoot() {
		why = append(why, "A start waits for its turn: no more workers boot at once than the host has free cores for.")
	}
	why = append(why, a.explainRetry()...)
	if a.settings().Workers.Standby > 0 {
		why = append(why, a.workers.ExplainStandbys(a.wantedStandbys())...)
	}
	if why = append(why, a.explainSleep()...); a.asleep() {
		return why
	}
	var now *policy.Snapshot
	if a.window.latest != nil {
		now = new(*a.window.latest)
		now.Ready, now.Target = a.ready(), a.target()
	}
	return append(why, l.Explain(a.settings().Workers.Scaling, now)...)
}

// explainRetry names the first failed worker that waits for another start.
func (a *App) explainRetry() []string {
	for _, s := range a.workers.Slots() {
		if left := s.RetryAt().Sub(a.loop.Now).Round(time.Second); s.Failed() && s.Purpose == slot.Serving && left > 0 {
			return []string{fmt.Sprintf("A failed worker is started again in %v, at %s. scalwsctl logs %s shows why it failed; scalwsctl restart %[3]s deploys a fix.",
				left, s.RetryAt().UTC().Format("15:04:05 MST"), a.loop.ID)}
		}
	}
	return nil
}
