package app

import (
	"maps"
	"slices"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/front"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/agent/internal/workers"
)

// slotsFor is how many slots a release wants of one of its revisions.
func (a *App) slotsFor(r *release, rev *runtimes.Revision) int {
	pending := r == a.intent.Pending
	switch {
	case a.closed, !r.listens(), pending && a.halted(), !pending && a.intent.Target == 0:
		return 0
	case rev != r.main():
		return rev.Slots
	case pending:
		return a.pendingTarget()
	}
	return a.intent.Target
}

// groups are what the app wants of its slots. A revision that both releases have gets what the larger asks.
func (a *App) groups() (groups []workers.Group) {
	serving, pending := a.intent.Serving, a.intent.Pending
	for _, rev := range a.current() {
		g := workers.Group{Revision: rev, Settled: pending == nil && !a.halted()}
		if own := pending.find(rev.ID); own != nil {
			// A deploy is not growth. Refusing it would leave an app beyond mending.
			g.Workers = a.slotsFor(pending, own)
			g.Guaranteed = g.Workers
		}
		if serving.find(rev.ID) != nil {
			g.Workers, g.Open = max(g.Workers, a.slotsFor(serving, rev)), true
			g.Guaranteed = max(g.Guaranteed, serving.floor(), rev.Slots)
		}
		if rev == serving.main() {
			g.Standbys, g.FreshStandbys = a.wantedStandbys(), serving.Settings.Workers.FreshStandbys
		}
		if a.mustWait(rev) {
			g.Workers, g.Standbys, g.Open = 0, 0, false
		}
		groups = append(groups, g)
	}
	return groups
}

// noOverlap goes by the configuration too, so that it still holds while a new release that has failed is stopped.
func (a *App) noOverlap() bool {
	pending := a.intent.Pending
	return a.configured != nil && a.configured.Deploy.NoOverlap || pending != nil && pending.Settings.Deploy.NoOverlap
}

// yields reports whether the serving release's workers must make way for the pending one's.
func (a *App) yields(serving *release) bool {
	pending := a.intent.Pending
	return pending != nil && pending.Before == "" && !a.halted() && a.noOverlap() && !pending.Revisions.equal(serving.Revisions)
}

// mustWait reports whether a revision may have no workers yet, though its release wants some.
func (a *App) mustWait(rev *runtimes.Revision) bool {
	active := a.intent.Serving
	if pending := a.intent.Pending; a.yields(active) || active.find(rev.ID) == nil {
		active = pending
	}
	inActive := func(revision string) bool { return active.find(revision) != nil }
	return active.Before != "" || !inActive(rev.ID) || a.noOverlap() && !a.workers.Has(rev.ID) && a.workers.HasOther(inActive)
}

// keepsServing leaves the workers of a release that has gone in the rotation while requests have no others.
func (a *App) keepsServing() bool {
	if serving := a.intent.Serving; serving != nil && !serving.listens() {
		return a.intent.Pending == nil && !a.front.Down()
	}
	return !a.closed && !a.noOverlap() && !a.hasReady(a.intent.Serving, 1)
}

// fronted is the release whose settings the proxy has. It is the pending one where only that has an address.
func (a *App) fronted() *release {
	if !a.intent.Serving.listens() && a.intent.Pending.listens() {
		return a.intent.Pending
	}
	return a.intent.Serving
}

func (a *App) wantedStandbys() int {
	if a.closed {
		return 0
	}
	return max(min(a.settings().Workers.Standby, a.intent.Serving.ceiling()-a.intent.Target), 0)
}

func (a *App) wantedFront() front.Wanted {
	cfg := a.settings()
	if r := a.fronted(); r != nil {
		cfg = r.Settings.App
	}
	return front.Wanted{Open: !a.halted() && a.fronted().listens(), Socket: socketOf(cfg), Proxy: a.needsProxy(), StopTimeout: cfg.Workers.StopTimeout}
}

// needsProxy is false for a sleeping app, whose socket starts the proxy again, unless a slot is to be probed.
func (a *App) needsProxy() bool {
	return !a.asleep() || slices.ContainsFunc(a.workers.Slots(), func(s *workers.Slot) bool { return front.Role(s) == wire.Probe })
}

// publish gives the proxy its plan. One whose releases are unknown keeps the plan that it has.
func (a *App) publish() {
	fronted := a.fronted()
	if fronted == nil || !fronted.listens() && a.front.LastSeenDown() && len(a.workers.Slots()) == 0 {
		return
	}
	cfg := fronted.Settings.App
	plan := wire.Plan{
		TrustedProxies: cfg.TrustedProxies, QueueSize: cfg.Queue.Size, QueueTimeout: cfg.Queue.Timeout,
		ResponseTimeout: cfg.ResponseTimeout, StopTimeout: cfg.Workers.StopTimeout, Affinity: wire.Affinity(cfg.Workers.Affinity),
		Nudge: a.takesExtras(), Asleep: !a.needsProxy(),
		HealthPath: cfg.HealthPath, Drained: a.loop.Host.Drained.Load(), AccessLog: cfg.AccessLog,
	}
	plan.Dormant = a.passesChecksAsleep() && cfg.HealthPath != ""
	if a.maySleep() {
		plan.SleepAfter = cfg.Workers.IdleTimeout
	}
	for _, rev := range fronted.Revisions {
		plan.Routes = append(plan.Routes, wire.Route{
			Path: rev.Route, Root: rev.Root(), Deny: rev.Runtime.PHP.Deny, ClientOnly: rev.Runtime.Type == config.Python,
			Follow: rev.Follow, NeedsLength: rev.Runtime.Python.Interface == config.WSGI, NoUnderscores: rev.Runtime.Python.Interface == config.WSGI,
		})
	}
	for _, prefix := range slices.Backward(slices.Sorted(maps.Keys(cfg.Static))) {
		plan.Static = append(plan.Static, wire.Static{Path: prefix, Dir: fronted.main().Path(cfg.Static[prefix])})
	}
	a.front.Publish(plan, a.workers.Slots(), func(revision string) (int, bool) {
		if r := a.releaseOf(revision); r != nil {
			return a.capacity(r, r.find(revision)), true
		}
		return 0, false
	})
}
