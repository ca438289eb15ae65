package app

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/internal/capacity"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/policy"
)

const (
	// maxBootingSpares keeps the making of standbys from taking the CPU that requests need.
	maxBootingSpares = 4
	// After memory was short, standbys stay away for some windows: twice as long each time, within maxAbsence.
	absentWindows = 3
	maxAbsence    = time.Hour
)

// standbys is why an app may have fewer than it asks for.
type standbys struct {
	// short says what memory lacks. Nothing is booted for standby again before retryAt.
	short   string
	retryAt time.Time
	// dropped is set while memory is too short to keep any, and for absence after it was last seen so.
	dropped bool
	tightAt time.Time
	absence time.Duration
	// bootBytes is what the last one held before it was frozen.
	bootBytes uint64
}

// wantedSpares is how many slots of a revision should be standbys, or on their way there.
func (a *App) wantedSpares(revision string) int {
	if a.halted() || a.intent.Serving[0].ID != revision || a.intent.Serving[0].Runtime.OneServer() || a.standbys.dropped {
		return 0
	}
	return max(min(a.cfg.Workers.Standby, a.ceiling()-a.intent.Target), 0)
}

func (a *App) spares(revision string) (spares []*slot) {
	for _, s := range a.slots {
		if s.spare && s.revision == revision {
			spares = append(spares, s)
		}
	}
	// The readiest first.
	slices.SortStableFunc(spares, func(x, y *slot) int { return usefulness(y) - usefulness(x) })
	return spares
}

// dismiss takes a member out of service: into standby if one is wanted, and otherwise for good.
func (a *App) dismiss(s *slot, now time.Time) {
	sound := s.phase == ready || s.phase == thawing || s.phase == starting && !s.admitted
	// A booted worker displaces a spare that has yet to boot.
	rivals := slices.DeleteFunc(a.spares(s.revision), func(other *slot) bool { return other.booting() && !s.booting() })
	if !sound || len(rivals) >= a.wantedSpares(s.revision) {
		a.drain(s, now)
		return
	}
	s.spare = true
	if s.phase == thawing {
		s.enter(standby, now)
		a.booted(s)
	}
}

// enlist makes a spare a member.
func (a *App) enlist(s *slot, now time.Time) {
	s.spare = false
	switch s.phase {
	case standby:
		s.enter(thawing, now)
	case draining, ready:
		s.enter(ready, now)
		a.booted(s)
	default:
	}
}

// reconcileSpares runs once the members are as wanted, which may have used some up.
func (a *App) reconcileSpares(now time.Time) {
	rev := a.intent.Serving[0]
	spares, want := a.spares(rev.ID), a.wantedSpares(rev.ID)
	for _, s := range spares[min(want, len(spares)):] {
		a.drain(s, now)
	}
	booting := 0
	for _, s := range spares {
		switch {
		case !s.spare:
		case s.phase == ready:
			// Only once the proxy has let go of it: a connection from before a freeze breaks.
			a.drain(s, now)
			s.spare = true
		case s.phase == draining && a.drained(s):
			s.enter(standby, now)
		case s.phase == draining && a.drainOver(s, now):
			s.spare = false
		case s.booting():
			booting++
		}
	}
	if len(spares) >= want || a.intent.Pending != nil || !a.complete(a.intent.Serving) || !a.due(now, a.standbys.retryAt) {
		return
	}
	bytes, atOnce := a.workerBytes(), maxBootingSpares
	if bytes == 0 && a.tenant.MemoryLimited() {
		atOnce = 1 // until one has shown its size
	}
	for range min(want-len(spares), atOnce-booting) {
		s := a.freeSlot(rev.ID, a.ceiling())
		if s == nil {
			return
		}
		if err := a.tenant.Admit(s.unit, bytes, capacity.ToStandBy); err != nil {
			a.standbys.short, a.standbys.retryAt = err.Error(), now.Add(a.optimizer.Interval)
			return
		}
		if s.spare, a.standbys.short = true, ""; !a.mayBoot(s) {
			a.tenant.Booted(s.unit)
			return
		}
		a.addSlot(s)
		a.launch(s, rev, now)
	}
}

// weighStandbys lets them be the first to go when the tenant's memory forbids growth, of any of its apps.
func (a *App) weighStandbys(s *policy.Snapshot) {
	b, now := &a.standbys, time.Now()
	if used := s.MemoryWorkingSet; a.tenant.Refusing() || used != nil && *used >= policy.GrowthMemoryLimit {
		a.dropStandbys(now)
	} else if now.Sub(b.tightAt) >= b.absence {
		b.dropped = false
	}
}

func (a *App) dropStandbys(now time.Time) {
	b := &a.standbys
	if now.Sub(b.tightAt) > b.absence+maxAbsence {
		b.absence = 0
	}
	if n := a.countSlots(func(s *slot) bool { return s.spare }); !b.dropped && n > 0 {
		b.absence = min(max(2*b.absence, absentWindows*a.optimizer.Interval), maxAbsence)
		a.audit("standby", policy.Applied, "", fmt.Sprintf(
			"The tenant's memory is too short for growth, so the standbys, %d, are stopped until there has been room for %v; raise limits.memory, or add swap.",
			n, b.absence))
	}
	b.dropped, b.tightAt = true, now
}

// thawWanted runs before the plan is published, and freezeWanted after: the plan on disk never has a frozen slot serve.
func (a *App) thawWanted(now time.Time) {
	for _, s := range a.slots {
		switch {
		case s.phase != thawing || a.tracker.Busy(s.unit):
		case s.frozen:
			s.cancelReclaim()
			a.runFreezer(s, "thawed", a.host.Thaw, func() { s.frozen = false })
		default:
			s.enter(ready, now)
			a.booted(s)
		}
	}
}

func (a *App) freezeWanted() {
	for _, s := range a.slots {
		if process := s.process; s.phase == standby && !s.frozen && !a.tracker.Busy(s.unit) {
			freeze := func(ctx context.Context, unit string) error { return a.host.Freeze(ctx, unit, process) }
			a.runFreezer(s, "frozen", freeze, func() { s.frozen, s.reclaim = true, host.Reclaim(a.ctx, process) })
		}
	}
}

func (a *App) runFreezer(s *slot, outcome string, job func(context.Context, string) error, done func()) {
	a.tracker.Run(s.unit, jobTimeout, job, func(err error) {
		if err == nil {
			done()
		} else if s.phase == standby || s.phase == thawing {
			a.fail(s, time.Now(), "could not be "+outcome+": "+err.Error())
		}
	})
}

func (s *slot) cancelReclaim() {
	if s.reclaim != nil {
		s.reclaim()
	}
}

func (s *slot) booting() bool { return s.phase == starting || s.phase == failed }

func (s *slot) standsBy() bool { return s.phase == standby && s.frozen }

func (a *App) explainStandbys() []string {
	switch have := a.countSlots(func(s *slot) bool { return s.spare }); {
	case a.cfg.Workers.Standby == 0:
	case a.standbys.dropped:
		return []string{fmt.Sprintf("The tenant's memory has been too short for growth, so there are no standbys until there has been room for %v; raise limits.memory.",
			max(a.standbys.absence, a.optimizer.Interval))}
	case a.standbys.short != "" && have < a.wantedSpares(a.intent.Serving[0].ID):
		return []string{"A standby waits to start: " + a.standbys.short + "."}
	}
	return nil
}
