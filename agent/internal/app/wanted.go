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
	case a.closed, pending && a.halted(), !pending && a.intent.Target == 0:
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
		groups = append(groups, g)
	}
	return groups
}

func (a *App) wantedStandbys() int {
	if a.closed {
		return 0
	}
	return max(min(a.settings().Workers.Standby, a.intent.Serving.ceiling()-a.intent.Target), 0)
}

func (a *App) wantedFront() front.Wanted {
	cfg := a.settings()
	return front.Wanted{Open: !a.halted(), Socket: socketOf(cfg), Proxy: a.needsProxy(), StopTimeout: cfg.Workers.StopTimeout}
}

// needsProxy is false for a sleeping app, whose socket starts the proxy again, unless a slot is to be probed.
func (a *App) needsProxy() bool {
	return !a.asleep() || slices.ContainsFunc(a.workers.Slots(), func(s *workers.Slot) bool { return front.Role(s) == wire.Probe })
}

// publish gives the proxy its plan. One whose releases are unknown keeps the plan that it has.
func (a *App) publish() {
	if a.intent.Serving == nil {
		return
	}
	cfg := a.settings()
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
	for _, rev := range a.intent.Serving.Revisions {
		plan.Routes = append(plan.Routes, wire.Route{
			Path: rev.Route, Root: rev.Root(), Deny: rev.Runtime.PHP.Deny, ClientOnly: rev.Runtime.Type == config.Python,
			Follow: rev.Follow, NeedsLength: rev.Runtime.Python.Interface == config.WSGI, NoUnderscores: rev.Runtime.Python.Interface == config.WSGI,
		})
	}
	for _, prefix := range slices.Backward(slices.Sorted(maps.Keys(cfg.Static))) {
		plan.Static = append(plan.Static, wire.Static{Path: prefix, Dir: a.intent.Serving.main().Path(cfg.Static[prefix])})
	}
	a.front.Publish(plan, a.workers.Slots(), func(revision string) (int, bool) {
		if r := a.releaseOf(revision); r != nil {
			return a.capacity(r, r.find(revision)), true
		}
		return 0, false
	})
}
