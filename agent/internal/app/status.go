package app

import (
	"fmt"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/policy"
)

// Status reports false for an app that is neither configured nor on its way out.
func (a *App) Status() (admin.App, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.engaged() {
		return admin.App{}, false
	}
	scaling := a.cfg.Workers.Scaling
	status := admin.App{
		ID: a.id, State: a.state, Since: a.since.UTC(), Listen: a.cfg.Listen, Runtime: a.cfg.Runtime.Type,
		Mode: string(scaling.Mode), Paused: a.intent.Paused,
		Min: scaling.Min, Max: scaling.Max, TargetConcurrency: scaling.TargetConcurrency,
		Ready: a.ready(), Window: a.window.last, LastDecision: a.intent.Decision,
		OOMKills: a.intent.OOMKills, Why: a.why(), Warnings: a.warnings(), Slots: []admin.Slot{},
	}
	if a.running {
		status.Policy, status.Revision = "none", a.intent.Serving[0].ID
		status.Target = a.workers(a.wanted(status.Revision))
		if scaling.Policy != nil {
			status.Policy = scaling.Policy.Name()
		}
	}
	for _, s := range a.slots {
		status.Slots = append(status.Slots, admin.Slot{
			Unit: s.unit, Route: s.endpoint.Route, State: s.state(), PID: s.process.PID, Since: s.since.UTC(), InFlight: a.active(s), Detail: s.detail,
		})
		if s.standsBy() {
			status.Standby++
			status.Slots[len(status.Slots)-1].MemoryBytes = host.MemoryBytes(s.process)
		}
	}
	return status, true
}

func (s *slot) state() admin.SlotState {
	switch s.phase {
	case starting, thawing:
		return admin.SlotStarting
	case standby:
		if !s.frozen {
			return admin.SlotDraining
		}
		return admin.SlotStandby
	case ready:
		return admin.SlotReady
	case failed:
		return admin.SlotFailed
	default:
		return admin.SlotDraining
	}
}

func (s *slot) looping() bool { return s.failures >= loopAfter && s.member() }

func (a *App) summary() admin.AppState {
	switch {
	case a.halted() && a.stopped():
		return admin.AppStopped
	case a.halted():
		return admin.AppStopping
	case a.front.failure != "":
		return admin.AppFailed
	case a.intent.Pending != nil:
		return admin.AppDeploying
	case slices.ContainsFunc(a.slots, (*slot).looping):
		return admin.AppCrashLoop
	case a.asleep():
		return admin.AppSleeping
	case a.ready() == 0:
		return admin.AppStarting
	default:
		return admin.AppRunning
	}
}

func (a *App) warnings() []string {
	warnings := []string{a.front.failure, a.front.planError, a.deployError}
	if i := slices.IndexFunc(a.slots, (*slot).looping); i >= 0 {
		s := a.slots[i]
		warnings = append(warnings, fmt.Sprintf("%s is in a crash loop: it has failed %d times in a row. See journalctl -u %s.", s.unit, s.failures, s.unit))
	}
	for _, s := range a.slots {
		if s.wear.spared && s.phase == ready && !s.outgoing {
			warnings = append(warnings, s.unit+" is over workers.max_memory too soon after its start to be recycled. Raise the limit.")
			break
		}
	}
	if a.window.missing && !a.halted() && !a.asleep() {
		warnings = append(warnings, "The proxy gives no stats, so the target holds. See journalctl -u "+a.front.proxy.name+".")
	}
	return slices.DeleteFunc(warnings, func(w string) bool { return w == "" })
}

// why leaves the rules to the engine, and adds what only the agent knows.
func (a *App) why() []string {
	switch {
	case !a.running:
		return []string{"The app is being taken down."}
	case a.intent.Stopped:
		return []string{"The app was stopped by hand. scalwsctl start " + a.id + " starts it."}
	}
	why := []string{a.origin()}
	if a.overBudget != "" {
		why = append(why, "A slot waits to start: "+a.overBudget+".")
	}
	why = slices.Concat(why, a.explainBoots(), a.explainRetry(), a.explainStandbys(), a.explainSleep())
	if a.asleep() {
		return why
	}
	var now *policy.Snapshot
	if a.window.latest != nil {
		now = new(*a.window.latest)
		now.Ready, now.Target = a.ready(), a.workers(a.intent.Target)
	}
	return append(why, host.Explain(a.id, a.intent.Paused, a.optimizer, a.cfg.Workers.Scaling, a.intent.Engine, now)...)
}

// explainRetry names the first failed slot that waits for another start.
func (a *App) explainRetry() []string {
	for _, s := range a.slots {
		if left := time.Until(s.retryAt).Round(time.Second); s.phase == failed && s.member() && left > 0 {
			return []string{fmt.Sprintf("A failed worker is started again in %v, at %s. scalwsctl logs %s shows why it failed; scalwsctl restart %[3]s deploys a fix.",
				left, s.retryAt.UTC().Format("15:04:05 MST"), a.id)}
		}
	}
	return nil
}

func (a *App) origin() string {
	change := a.intent.Change
	if change == nil {
		return fmt.Sprintf("The target has been %d since the app started.", a.workers(a.intent.Target))
	}
	return host.Origin("target", change)
}

// Workers is the cheap part of Status.
func (a *App) Workers() (ready, target int, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.running {
		return 0, 0, false
	}
	return a.ready(), a.workers(a.wanted(a.intent.Serving[0].ID)), true
}
