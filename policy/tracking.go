package policy

import (
	"fmt"
	"math"
)

// TargetTracking wishes, in one step, for the size at which load is Target.
type TargetTracking struct {
	// Target must be positive.
	Target float64
	// Tolerance is how far load may stray, as a share of Target, before anything moves.
	Tolerance float64
}

// DefaultTargetTracking aims at a load of 0.7, give or take a tenth of that.
func DefaultTargetTracking() TargetTracking { return TargetTracking{Target: 0.7, Tolerance: 0.1} }

// Name implements Policy.
func (TargetTracking) Name() string { return "target-tracking" }

// DefaultRules implements Policy.
func (TargetTracking) DefaultRules() Rules { return StandardRules() }

// Evaluate implements Policy. It never fails.
func (t TargetTracking) Evaluate(in Input) (Wish, error) {
	var wish Wish
	tolerated := round(math.Abs(in.Load-t.Target)) <= round(t.Target*t.Tolerance)
	need := ceil(in.Demand / t.Target)
	if !tolerated {
		wish.By = need - in.Current
	}
	switch {
	case !in.WantReason:
	case tolerated:
		wish.Reason = fmt.Sprintf("%s is within %s of the target load %g", in.describeLoad(), percent(t.Tolerance), t.Target)
	default:
		wish.Reason = fmt.Sprintf("%s needs %s for the target load %g", in.describeLoad(), in.describeSize(need), t.Target)
	}
	return wish, nil
}
