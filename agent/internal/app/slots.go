package app

import (
	"cmp"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/internal/capacity"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/policy"
)

// budgetRecheck is how often a start that the memory budget refused is tried again.
const budgetRecheck = time.Second

// wanted is how many members a revision should have.
func (a *App) wanted(revision string) int {
	switch {
	case a.halted() || a.asleep():
		return 0
	case a.intent.Pending != nil && a.intent.Pending[0].ID == revision:
		return a.pendingTarget()
	case a.intent.Serving[0].ID == revision:
		return a.intent.Target
	case a.intent.Target == 0 && a.intent.Pending.find(revision) == nil:
		return 0 // only the pending release is awake
	}
	if route := cmp.Or(a.intent.Pending.find(revision), a.intent.Serving.find(revision)); route != nil {
		return route.Slots
	}
	return 0
}

func (a *App) reconcileSlots(now time.Time) {
	if a.halted() {
		// The workers outlast the proxy, which has accepted requests to finish.
		if a.frontDown() {
			a.drainAll(now, func(*slot) bool { return true })
		}
		return
	}
	a.recycle(now)
	overBudget := a.overBudget
	a.overBudget = ""
	current := a.current()
	for _, rev := range current {
		a.resize(rev, now)
	}
	if a.overBudget != "" && overBudget == "" {
		a.audit("memory_budget", policy.Blocked, "", "A slot waits to start: "+a.overBudget+".")
		if a.tenant.Refusing() {
			a.dropStandbys(now)
		}
	}
	a.reconcileSpares(now)
	a.thawWanted(now)

	for _, s := range a.slots {
		if s.phase == ready && !s.spare && a.intent.Serving.find(s.revision) != nil {
			s.admitted = true
		}
	}
	// An old revision's slots serve until something else can.
	relieved := a.hasReady(a.intent.Serving, 1)
	a.drainAll(now, func(s *slot) bool { return current.find(s.revision) == nil && (relieved || !s.admitted) })
}

func (a *App) drainAll(now time.Time, match func(*slot) bool) {
	for _, s := range a.slots {
		if (s.phase != draining || s.spare) && s.phase != stopping && match(s) {
			a.drain(s, now)
		}
	}
}

// resize gives a revision the members that it wants.
func (a *App) resize(rev *runtimes.Revision, now time.Time) {
	var members []*slot
	for _, s := range a.slots {
		if s.revision == rev.ID && s.member() {
			members = append(members, s)
		}
	}
	want := a.wanted(rev.ID)
	// Those that do not serve go first, then the highest.
	slices.SortStableFunc(members, func(x, y *slot) int { return cmp.Compare(usefulness(y), usefulness(x)) })
	for _, s := range members[min(want, len(members)):] {
		a.dismiss(s, now)
	}
	for have := len(members); have < want && a.grow(rev, have, now); have++ {
	}

	replaced := a.countSlots(func(s *slot) bool { return s.revision == rev.ID && s.member() && s.phase == ready }) >= want
	a.drainAll(now, func(s *slot) bool { return s.revision == rev.ID && s.outgoing && (replaced || !s.admitted) })
}

func usefulness(s *slot) int {
	switch s.phase {
	case ready:
		return 3
	case draining, standby, thawing:
		return 2
	case starting:
		return 1
	default:
		return 0
	}
}

// grow adds one member, and reports whether it could.
func (a *App) grow(rev *runtimes.Revision, have int, now time.Time) bool {
	for _, s := range a.slots {
		if s.revision == rev.ID && s.phase == draining && s.resumable {
			a.enlist(s, now)
			return true
		}
	}
	// A spare that has not booted yet is still nearer to serving than a new slot.
	if spares := a.spares(rev.ID); len(spares) > 0 {
		if !a.admit(spares[0], have, now) {
			return false
		}
		a.enlist(spares[0], now)
		return true
	}
	// One number past the maximum lets a replacement start before its predecessor goes.
	highest := max(a.ceiling(), a.wanted(rev.ID))
	predecessor := a.outgoingSlot(rev.ID)
	if predecessor != nil {
		highest++
	}
	s := a.freeSlot(rev.ID, highest)
	// A replacement is not growth, and the worker that it relieves may be what fills the budget.
	replaces := predecessor != nil && predecessor.admitted && have+1 == a.wanted(rev.ID)
	if s == nil || !replaces && !a.admit(s, have, now) {
		return false
	}
	if !a.mayBoot(s) {
		a.tenant.Booted(s.unit)
		return false
	}
	if replaces {
		s.wear.respite = predecessor.wear.respite
	}
	a.addSlot(s)
	a.launch(s, rev, now)
	return true
}

// freeSlot returns the lowest that is not in use, or nil if that is above highest or not to be had yet.
func (a *App) freeSlot(revision string, highest int) *slot {
	number := 1
	for _, s := range a.slots {
		if s.revision == revision && s.endpoint.Number == number {
			number++
		}
	}
	if s := a.newSlot(revision, number); number <= highest && !a.tracker.Busy(s.unit) {
		return s
	}
	return nil
}

// admit holds growth to the tenant's and the host's memory budgets. The minimum and a deploy
// are not growth: refusing them would leave an app down, or beyond mending.
func (a *App) admit(s *slot, have int, now time.Time) bool {
	if have < a.floor() || s.revision != a.intent.Serving[0].ID {
		return true
	}
	bytes, use := a.workerBytes(), capacity.ToGrow
	if s.spare {
		use = capacity.ToThaw
		bytes -= min(workingSet(s), bytes) // the budget has that part already
	}
	if err := a.tenant.Admit(s.unit, bytes, use); err != nil {
		a.overBudget = err.Error()
		a.due(now, now.Add(budgetRecheck))
		return false
	}
	return true
}

// workerBytes is what one more worker is expected to need: what the first ready one
// has, unless it has been a standby and has yet to take back what a boot needs.
func (a *App) workerBytes() uint64 {
	for _, s := range a.slots {
		if s.phase == ready && s.revision == a.intent.Serving[0].ID {
			a.window.workerBytes = cmp.Or(workingSet(s), a.window.workerBytes)
			break
		}
	}
	return max(a.window.workerBytes, a.standbys.bootBytes)
}

// workingSet is 0 if it cannot be read.
func workingSet(s *slot) uint64 {
	if s.process.ControlGroup == "" {
		return 0
	}
	bytes, _ := memoryBytes(host.CgroupDir(s.process))
	return bytes
}

// addSlot keeps the slots in order of number.
func (a *App) addSlot(s *slot) {
	i, _ := slices.BinarySearchFunc(a.slots, s, func(x, y *slot) int {
		return cmp.Or(cmp.Compare(x.revision, y.revision), cmp.Compare(x.endpoint.Number, y.endpoint.Number))
	})
	a.slots = slices.Insert(a.slots, i, s)
}

// stopDrained runs after publish, so the plan on disk already leaves these slots out.
func (a *App) stopDrained(now time.Time) {
	for _, s := range a.slots {
		if s.phase == draining && !s.spare && a.drainOver(s, now) {
			s.enter(stopping, now)
		}
		if s.phase == stopping {
			a.stop(s, now, func() {
				a.host.Ports.Release(s.endpoint.Address)
				a.slots = slices.DeleteFunc(a.slots, func(other *slot) bool { return other == s })
			})
		}
	}
}

func (a *App) drainOver(s *slot, now time.Time) bool {
	return a.drained(s) || a.due(now, s.left.Add(a.cfg.Workers.StopTimeout))
}

func (a *App) drained(s *slot) bool {
	if a.front.conn == nil {
		return a.front.proxy.known && a.front.proxy.state.PID == 0
	}
	return a.front.report.Plan >= s.drainPlan && a.active(s) == 0
}

// stopped reports whether none of the app's units runs.
func (a *App) stopped() bool { return len(a.slots) == 0 && a.frontDown() }
