package policy

import (
	"fmt"
	"time"
)

// Explain says, in sentences, what holds the target where it is, what happens
// next and which settings change that. Pass the last snapshot and the state that
// Decide returned for it. Times to come are counted from that snapshot.
func Explain(cfg Config, st State, last Snapshot) []string {
	return ExplainAt(cfg, st, last, last.Time)
}

// ExplainAt is Explain with times to come counted from now.
func ExplainAt(cfg Config, st State, last Snapshot, now time.Time) []string {
	w := newWindow(cfg, st, last)
	if why := w.whyNoRules(); why != "" {
		return []string{why}
	}
	w.assumeAdvice()
	lines := w.explainWish(now)
	if c := st.Pending; c.open() && cfg.Mode == Auto && cfg.Rules.rollsBack(c.rule()) {
		lines = append(lines, w.explainPending(c, now))
	}
	if _, none := cfg.Policy.(None); none {
		return lines // No mode would apply anything.
	}
	if cfg.Mode != Auto && cfg.NotApplied != "" {
		lines = append(lines, "Changes are only recommended. "+cfg.NotApplied)
	} else if cfg.Mode != Auto {
		lines = append(lines, "Changes are only recommended; "+w.the.mode+": auto applies them.")
	}
	return lines
}

func (w *window) whyNoRules() string {
	switch {
	case w.cfg.Mode == Off:
		return "No decisions are made, because " + w.the.mode + " is off; recommend or auto starts them."
	case w.s.Paused:
		return "No decisions are made while the " + w.the.subject + " is paused; resume it to go on."
	case w.cfg.Policy == nil:
		return "No policy moves this target; the app gets advisories only."
	case w.s.Time.IsZero():
		return fmt.Sprintf("No window has ended yet; each lasts %s (server.optimizer.interval).", duration(w.cfg.Interval))
	case w.cfg.Background:
	case w.s.Ready <= 0 && w.s.Target <= 0:
		return "The app has no workers, so no rule counts; a request wakes a sleeping app."
	case w.s.Ready <= 0:
		return fmt.Sprintf("No worker is ready, of a target of %d; no rule counts until one is.", w.s.Target)
	}
	return ""
}

func (w *window) explainWish(now time.Time) []string {
	wish, err := w.evaluate(true)
	if err != nil && w.cfg.Background {
		return []string{w.failureReason(err)}
	} else if err != nil {
		return []string{w.failureReason(err), "It is tried again in each window. Mend it, or change scaling.type, and reload."}
	}
	lines := []string{sentence(wish.Reason)}
	if to := w.st.ChangedTo; to != 0 && to != w.s.Target {
		lines = append(lines, fmt.Sprintf("The last window changed the %s from %d to %d.", w.the.size, w.s.Target, to))
		w.s.Target = to
	}
	if wish.By > 0 || wish.By < 0 && (!w.holds() || w.s.Target <= w.cfg.floor() || w.wellBelowTarget(w.s.Target+wish.By)) {
		return append(lines, w.explainRule(wish.By, now)...)
	}
	if _, none := w.cfg.Policy.(None); none {
		return append(lines, fmt.Sprintf("The %s stays at %d until scalwsctl scale, or another scaling.type, moves it.", w.the.size, w.s.Target))
	}
	lines = append(lines, fmt.Sprintf("The %s stays at %d while that lasts.", w.the.size, w.s.Target))
	for _, r := range []rule{scaleUp, scaleDown} {
		lines = append(lines, w.describeAll(w.closedGates(r)&(gateSuppression|gateLimit), r, now)...)
	}
	return lines
}

func (w *window) explainRule(by int, now time.Time) []string {
	r := ruleFor(by)
	closed := w.closedGates(r)
	// At a bound the streak and cooldown lead nowhere, and would only mislead.
	if closed&(gateMax|gateMin) != 0 {
		return w.describeAll(closed&^(gateStreak|gateCooldown|gateHold|gateReady), r, now)
	}
	lines := w.describeAll(closed, r, now)
	if closed&^timedGates != 0 {
		return lines
	}
	verb := "recommends"
	if w.cfg.Mode == Auto {
		verb = "sets"
	}
	return append(lines, fmt.Sprintf("If this load lasts, %s %s a %s of %d %s.",
		r, verb, w.the.size, w.bounded(by), w.after(w.untilOpen(r), now)))
}

func (w *window) describeAll(closed gates, r rule, now time.Time) []string {
	var lines []string
	for ; closed != 0; closed &^= closed.first() {
		lines = append(lines, w.describeAt(closed.first(), r, now))
	}
	return lines
}

// untilOpen is the time to the first window in which all timed gates are open.
func (w *window) untilOpen(r rule) time.Duration {
	if w.holds() {
		wait := max(w.cooldownLeft(r), w.suppressionLeft(r), 0)
		if r == scaleDown {
			return max(wait, w.holdLeft())
		}
		if w.closedGates(r)&gateLimit != 0 {
			return max(wait, w.limitLeft())
		}
		return wait
	}
	interval := max(w.cfg.Interval, 1)
	wait := max(w.cooldownLeft(r), w.suppressionLeft(r), time.Duration(w.windowsLeft(r))*interval, interval)
	return (wait + interval - 1).Truncate(interval)
}

func (w *window) explainPending(c Comparison, now time.Time) string {
	return fmt.Sprintf("The change from %d to %d is compared with the window before it %s, and undone if errors or p95 got worse (scaling.rollback).",
		c.Old, c.New, w.after(time.Duration(comparedWindow-c.Windows)*w.cfg.Interval, now))
}
