package policy

import (
	"fmt"
	"time"
)

// GrowthMemoryLimit is the share of the tenant's memory at which growth stops.
const GrowthMemoryLimit = 0.85

// gates is a set of conditions that keep a rule from firing.
type gates uint

// The order is the order of precedence: the first closed gate is the one named.
const (
	gateStreak gates = 1 << iota
	gateCooldown
	gateHold
	gateLimit
	gateSuppression
	gateMax
	gateMemory
	gateMin
	gateReady

	// blockingGates earn a blocked entry. The rest are ordinary waiting or rest.
	blockingGates = gateSuppression | gateMax | gateMemory
	// timedGates open by themselves if load stays as it is.
	timedGates = gateStreak | gateCooldown | gateHold | gateLimit | gateSuppression
)

func (g gates) first() gates { return g & -g }

func (g gates) when(closed bool) gates {
	if closed {
		return g
	}
	return 0
}

// closedGates is the one statement of when a rule may fire, for Decide and
// Explain alike.
func (w *window) closedGates(r rule) gates {
	closed := gateStreak.when(w.windowsLeft(r) > 0 && !w.holds()) |
		gateCooldown.when(w.cooldownLeft(r) > 0) |
		gateSuppression.when(w.suppressionLeft(r) > 0)
	if r == scaleDown {
		return closed | gateHold.when(w.holdLeft() > 0) | gateMin.when(w.s.Target <= w.cfg.floor())
	}
	return closed |
		gateLimit.when(w.limitLeft() > 0 && w.s.Target >= w.st.Hold.Growth.Limit) |
		gateMax.when(w.s.Target >= w.cfg.Max) |
		gateMemory.when(!w.memoryHasRoom()) |
		gateReady.when(w.s.Ready < w.s.Target && !w.holds())
}

func (w *window) windowsLeft(r rule) int {
	return w.cfg.Rules.windows(r) - w.st.of(r).Streak
}

func (w *window) cooldownLeft(r rule) time.Duration {
	firedAt := w.st.of(r).FiredAt
	if firedAt.IsZero() {
		return 0
	}
	return w.cfg.Rules.cooldown(r) - w.s.Time.Sub(firedAt)
}

func (w *window) suppressionLeft(r rule) time.Duration {
	until := w.st.of(r).SuppressedUntil
	if !until.After(w.s.Time) {
		return 0
	}
	return until.Sub(w.s.Time)
}

func (w *window) memoryHasRoom() bool {
	if w.s.MemoryUnknown {
		return false
	}
	used := w.s.MemoryPressure
	if w.gaugesWorkingSet() {
		used = w.s.MemoryWorkingSet
	}
	return used == nil || round(*used) < GrowthMemoryLimit
}

// gaugesWorkingSet is false for a snapshot without a working set: its memory
// pressure, an upper bound, then stands in, so that unknown is not zero.
func (w *window) gaugesWorkingSet() bool {
	return w.cfg.Rules.Memory == MemoryWorkingSet && w.s.MemoryWorkingSet != nil
}

// describe says why one gate is closed, and which setting opens it.
func (w *window) describe(g gates, r rule) string { return w.describeAt(g, r, w.s.Time) }

func (w *window) describeAt(g gates, r rule, now time.Time) string {
	switch g {
	case gateStreak:
		return fmt.Sprintf("The streak of %s is %d of %s (%s).",
			r, w.st.of(r).Streak, count(w.cfg.Rules.windows(r), "window"), r.setting("windows"))
	case gateCooldown:
		return fmt.Sprintf("The cooldown of %s ends %s (%s is %s).",
			r, w.after(w.cooldownLeft(r), now), r.setting("cooldown"), duration(w.cfg.Rules.cooldown(r)))
	case gateHold:
		return fmt.Sprintf("The need has been as high as %d within scaling.hold, %s; the target shrinks once it has stayed well below %d for that long.",
			w.peakNeed(), duration(w.hold()), w.s.Target)
	case gateLimit:
		return w.describeLimit(now)
	case gateSuppression:
		return fmt.Sprintf("After a rollback, %s is suppressed; that ends %s. %s",
			r, w.after(w.suppressionLeft(r), now), rollbackHint(r))
	case gateMax:
		return fmt.Sprintf("The %s is %d and %s is %d; raise it to allow more.", w.the.size, w.s.Target, w.the.max, w.cfg.Max)
	case gateMemory:
		return w.describeMemory()
	case gateMin:
		if w.scheduled {
			return fmt.Sprintf("The target is %d, and workers.schedule allows no fewer than %d now.", w.s.Target, w.cfg.Min)
		}
		if w.cfg.Pool && w.cfg.Min <= 1 {
			return "The ceiling is 1, and goes no lower."
		}
		if w.cfg.Min < 1 && w.cfg.Background {
			return "No worker runs until there is a backlog."
		}
		if w.cfg.Min < 1 {
			return "Rules stop at 1 worker; only workers.idle_timeout takes the app to 0."
		}
		return fmt.Sprintf("The %s is %d and %s is %d; lower it to allow fewer.", w.the.size, w.s.Target, w.the.min, w.cfg.Min)
	default:
		return fmt.Sprintf("Growth waits until all %s are ready; so far %d (workers.start_timeout bounds each start).",
			count(w.s.Target, "worker"), w.s.Ready)
	}
}

func (w *window) describeMemory() string {
	if w.s.MemoryUnknown {
		return "The tenant's memory could not be read, which forbids growth."
	}
	if w.gaugesWorkingSet() {
		return fmt.Sprintf("The tenant's memory working set is %s of its limit and growth needs less than %g; raise limits.memory.",
			ratio(*w.s.MemoryWorkingSet), GrowthMemoryLimit)
	}
	text := fmt.Sprintf("The tenant's memory pressure is %s and growth needs less than %g; raise limits.memory",
		ratio(*w.s.MemoryPressure), GrowthMemoryLimit)
	if w.cfg.Rules.Memory == MemoryWorkingSet {
		return text + "."
	}
	text += ". With scaling.memory: current, file cache counts; scaling.memory: working-set leaves inactive cache out"
	if w.s.MemoryWorkingSet != nil {
		text += ", and reads " + ratio(*w.s.MemoryWorkingSet)
	}
	return text + "."
}

// after names the moment d after the snapshot, as seen from now.
func (w *window) after(d time.Duration, now time.Time) string {
	at := w.s.Time.Add(d)
	left := at.Sub(now)
	if left <= 0 {
		return "now, at " + at.Format("15:04:05 MST")
	}
	return fmt.Sprintf("in %s, at %s", duration((left + time.Second - 1).Truncate(time.Second)), at.Format("15:04:05 MST"))
}
