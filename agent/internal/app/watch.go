package app

import (
	"fmt"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/internal/slot"
	"github.com/scalws/scalws/agent/internal/watch"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/agent/internal/workers"
	"github.com/scalws/scalws/policy"
)

// pollGap is short, so that the old release's last moments are known by the cut-over.
const pollGap = watch.Stretch / 4

// watching is the comparison of the serving release with Old.
type watching struct {
	Old     *release    `json:"old"`
	Until   time.Time   `json:"until"`
	Figures watch.Watch `json:"figures"`
}

// stretches cuts what the proxy counts into the pieces that a watch judges.
type stretches struct {
	open     watch.Load
	recent   watch.Recent
	polledAt time.Time
	// kept says why the last watch kept its release, until a command has shown that.
	kept string
}

func (a *App) watchesSoon() bool {
	return a.intent.Watch != nil || a.intent.Pending != nil && a.intent.Pending.Settings.Deploy.Watch > 0
}

func (a *App) noteStretch(delta wire.Counters) {
	s := &a.stretches
	if s.open.Add(delta); s.open.Uptime < watch.Stretch-pollGap/2 {
		return
	}
	if w := a.intent.Watch; w != nil {
		a.readCPU()
		w.Figures.Add(s.open, a.ready())
		a.loop.Save()
	}
	s.recent.Add(s.open)
	s.open = watch.Load{}
}

// beginWatch goes just before the cut-over.
func (a *App) beginWatch() {
	in := &a.intent
	if length := in.Pending.Settings.Deploy.Watch; length > 0 && !a.halted() && !in.Serving.Untried {
		a.readCPU()
		a.stretches.recent.Add(a.stretches.open)
		in.Watch = &watching{Old: in.Serving.copy(), Until: a.loop.Now.Add(length).UTC(), Figures: a.stretches.recent.Begin()}
	}
}

// keepsForReturn lets the old workers wait beside the new ones, so that a return needs no boot, nor the old code on disk.
func (a *App) keepsForReturn(revision string) bool {
	return a.intent.Watch != nil && !a.noOverlap() && a.intent.Watch.Old.find(revision) != nil && a.intent.Serving.find(revision) == nil
}

func (a *App) reconcileWatch() {
	l, in, s := a.loop, &a.intent, &a.stretches
	if a.watchesSoon() && a.front.Connected() && l.Due(s.polledAt.Add(pollGap)) {
		s.polledAt = l.Now
		a.front.Poll()
		l.AgainIn(pollGap)
	}
	if a.halted() {
		a.endWatch("the app was stopped")
	}
	w := in.Watch
	if w == nil {
		return
	}
	ended := l.Due(w.Until)
	harm := w.Figures.Harm(ended)
	if harm == "" && a.crashesUnlike(w.Old) {
		harm = "its workers are in a crash loop"
	}
	switch {
	case harm != "":
		in.Watch, in.DeployError = nil, fmt.Sprintf("Revision %s was worse than %s, and is rolled back, since %s.", in.Serving, w.Old, harm)
		l.Audit("deploy", policy.RolledBack, "", in.DeployError)
		a.outcomes.verdict = fmt.Errorf("%s: %s", l.ID, in.DeployError)
		a.returnTo(w.Old, "")
	case ended:
		in.Watch, s.kept = nil, fmt.Sprintf("Revision %s was watched for %v, and is kept: %s.", in.Serving, in.Serving.Settings.Deploy.Watch, w.Figures.Outcome())
		l.Audit("deploy", policy.Outcome, "", s.kept)
		l.SaveDurably()
	}
}

// crashesUnlike reports whether the serving release is in a crash loop with code that the old one does not run too.
func (a *App) crashesUnlike(old *release) bool {
	crashes := func(s *workers.Slot) bool {
		return s.InCrashLoop() && s.Purpose != slot.Standby && a.intent.Serving.has(s.Revision) && !old.has(s.Revision)
	}
	return slices.ContainsFunc(a.sets(), func(set *workers.Set) bool { return set.Count(crashes) > 0 })
}

// endWatch gives no verdict.
func (a *App) endWatch(why string) {
	if a.intent.Watch != nil {
		a.intent.Watch = nil
		a.loop.Audit("deploy", policy.Outcome, "", fmt.Sprintf("Revision %s is no longer watched, since %s.", a.intent.Serving, why))
		a.loop.SaveDurably()
	}
}

func (a *App) explainDeploy() []string {
	switch in := &a.intent; {
	case a.unprepared() != nil:
		return []string{fmt.Sprintf("Revision %s waits for its deploy.before command. scalwsctl logs %s shows its output.", a.unprepared(), a.loop.ID)}
	case a.yields(in.Serving):
		return []string{"Requests wait while the old workers stop and the new ones start, since deploy.overlap is false."}
	case in.Watch != nil:
		return []string{fmt.Sprintf("Revision %s is compared with %s until %s, and rolled back if it is worse (deploy.watch).",
			in.Serving, in.Watch.Old, in.Watch.Until.Format("15:04:05 MST"))}
	}
	return nil
}
