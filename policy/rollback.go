package policy

import (
	"fmt"
	"time"
)

const (
	comparedWindow = 3 // after the change, so that new workers have settled
	maxErrorRise   = 0.05
	maxP95Growth   = 1.5
	p95NoiseMs     = 50 // up to here, a large relative growth harms nobody
	suppression    = 10 * time.Minute
)

// figures are those that a change is compared with.
func (w *window) figures() Comparison {
	if w.s.Extra {
		return w.st.Hold.Before
	}
	return Comparison{Requests: w.s.Requests, ErrorRatio: w.s.ErrorRatio, P95Ms: w.s.P95Ms}
}

func (w *window) openComparison(target int) {
	pending := &w.st.Pending
	if pending.open() && !w.s.Extra {
		w.conclude("the " + w.the.size + " changed again first")
	}
	if w.cfg.Mode != Auto || w.cfg.Background {
		return
	}
	// Extra snapshots record no outcome: the changes that follow each other count as one.
	if !pending.open() {
		*pending = w.figures()
		pending.Old = w.s.Target
	}
	pending.New, pending.Windows = target, 0
}

// compare advances the pending comparison, and reports whether it rolled back.
func (w *window) compare(gap bool) bool {
	pending := &w.st.Pending
	if !pending.open() {
		return false
	}
	pending.Windows++
	switch {
	case gap:
		w.conclude("there was a gap in the telemetry")
	case w.s.Target != pending.New:
		w.conclude(fmt.Sprintf("the %s changed again first, to %d", w.the.size, w.s.Target))
	case pending.Windows < comparedWindow:
	case pending.Requests <= 0:
		w.conclude("the window before it had no requests")
	case w.s.Requests <= 0:
		w.conclude("the third window after it had no requests")
	default:
		return w.judge()
	}
	return false
}

// conclude ends the pending comparison without a verdict.
func (w *window) conclude(why string) {
	w.outcome("was not compared: " + why + ".")
}

func (w *window) outcome(text string) {
	c := w.st.Pending
	w.st.Pending = Comparison{}
	w.record(string(c.rule()), Outcome, w.s.Target, fmt.Sprintf("The change from %d to %d %s", c.Old, c.New, text))
}

func (w *window) judge() bool {
	c := w.st.Pending
	figures := fmt.Sprintf("the error ratio went from %s to %s and p95 from %s ms to %s ms",
		percent(c.ErrorRatio), percent(w.s.ErrorRatio), number(c.P95Ms), number(w.s.P95Ms))
	harm := c.Harm(&w.s)
	if harm == "" {
		w.outcome("is kept: " + figures + ".")
		return false
	}
	// A reload may have moved the bounds since the change.
	restored := w.bounded(c.Old - c.New)
	if why := w.keptDespiteHarm(restored); why != "" {
		w.outcome(fmt.Sprintf("is kept because %s, although %s: %s.", why, harm, figures))
		return false
	}
	r := c.rule()
	w.st.Pending = Comparison{}
	w.st.resetRuleStreaks()
	w.st.of(r).SuppressedUntil = w.s.Time.Add(suppression)
	w.record(string(r), RolledBack, restored, fmt.Sprintf(
		"After the change from %d to %d, %s: %s. It is undone, and %s is suppressed for %s. %s",
		c.Old, c.New, harm, figures, r, duration(suppression), rollbackHint(r)))
	return true
}

// Harm says how s is worse than the window before the change, or is empty.
func (c Comparison) Harm(s *Snapshot) string {
	switch {
	case round(s.ErrorRatio-c.ErrorRatio) > maxErrorRise:
		return "errors rose by more than 5 points"
	case round(s.P95Ms) > round(c.P95Ms*maxP95Growth) && round(s.P95Ms) > p95NoiseMs:
		return "p95 grew by more than 50%"
	}
	return ""
}

// keptDespiteHarm says what forbids undoing the pending change, or is empty.
func (w *window) keptDespiteHarm(restored int) string {
	c := w.st.Pending
	switch {
	case !w.cfg.Rules.rollsBack(c.rule()):
		return "scaling.rollback is " + string(w.cfg.Rules.Rollback)
	case w.cfg.Mode != Auto:
		return w.the.mode + " is no longer auto"
	case restored == c.New || ruleFor(restored-c.New) == c.rule():
		return w.the.min + " and " + w.the.max + " leave no way back"
	}
	return ""
}

func rollbackHint(r rule) string {
	if r == scaleUp {
		return "Rising load alone can cause this; scaling.rollback: scale-down keeps scale-ups."
	}
	return "Setting scaling.rollback: off keeps every change."
}
