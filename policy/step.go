package policy

import "fmt"

// Steps wishes for the change of the strongest step that load has reached: the
// highest of Above, or the lowest of Below. Their order does not matter, and
// every step of Below must lie under every step of Above.
type Steps struct {
	Above, Below []Step
}

// A Step applies from a load of At onwards, inclusive. By is positive in
// [Steps.Above], and negative in [Steps.Below].
type Step struct {
	At float64
	By int
}

// Name implements Policy.
func (Steps) Name() string { return "step" }

// DefaultRules implements Policy.
func (Steps) DefaultRules() Rules { return StandardRules() }

// Evaluate implements Policy. It never fails.
func (s Steps) Evaluate(in Input) (Wish, error) {
	side := "above"
	step, found := strongest(s.Above, in.Load, 1)
	if !found {
		side = "below"
		step, found = strongest(s.Below, in.Load, -1)
	}
	wish := Wish{By: step.By}
	switch {
	case !in.WantReason:
	case found:
		wish.Reason = fmt.Sprintf("%s is at or %s %g, where the step is %+d", in.describeLoad(), side, step.At, step.By)
	default:
		wish.Reason = in.describeLoad() + " reaches no step"
	}
	return wish, nil
}

// strongest finds the last step that load has reached, going up or with -1 down.
func strongest(steps []Step, load, direction float64) (best Step, found bool) {
	for _, step := range steps {
		if direction*load >= direction*round(step.At) && (!found || direction*step.At > direction*best.At) {
			best, found = step, true
		}
	}
	return best, found
}
