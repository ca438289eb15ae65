package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scalws/scalws/policy"
)

var thresholdType = scalingType("threshold", func() *threshold { return &threshold{policy.DefaultThreshold()} }, engineSettings,
	value("up_at", ratio(100), "", "The utilisation at or above which a window counts for scale_up.",
		func(s scope) *float64 { return &draft[*threshold](s).UpAt }),
	value("down_at", ratio(100), "", "The utilisation at or below which a window counts for scale_down.",
		func(s scope) *float64 { return &draft[*threshold](s).DownAt }),
	value("min_requests", integer(0, 1_000_000_000), "", "The fewest requests in a window that counts for scale_up.",
		func(s scope) *int { return &draft[*threshold](s).MinRequests }),
)

type threshold struct{ policy.Threshold }

func (t *threshold) build(s scope, v *visit) policy.Policy {
	if !v.bad["up_at"] && !v.bad["down_at"] && t.DownAt >= t.UpAt {
		s.faults.add(cmp.Or(v.get("down_at"), v.get("up_at")).place,
			"%s: down_at (%v) is not below up_at (%v); lower down_at or raise up_at", v.path, t.DownAt, t.UpAt)
	}
	return t.Threshold
}

var trackingType = scalingType("target-tracking", func() *tracking { return &tracking{policy.DefaultTargetTracking()} }, engineSettings,
	value("target", targetLoad, "", "The load to aim at.",
		func(s scope) *float64 { return &draft[*tracking](s).Target }),
	value("tolerance", ratio(1), "", "How far load may stray, as a share of target, before anything moves.",
		func(s scope) *float64 { return &draft[*tracking](s).Tolerance }),
)

// targetLoad stops at 1, so that 70 is not taken for 7000%.
var targetLoad = ratio(1).then(func(load float64, _ place) (float64, error) {
	if load < 0.01 {
		return 0, fmt.Errorf("%v is too low to aim at; give 0.01 to 1, such as 0.7", load)
	}
	return load, nil
})

type tracking struct{ policy.TargetTracking }

func (t *tracking) build(scope, *visit) policy.Policy { return t.TargetTracking }

var demandType = scalingType("demand", func() *demand { return &demand{policy.DefaultDemand()} }, streaklessSettings,
	value("target", targetLoad, "", "The load to aim at.",
		func(s scope) *float64 { return &draft[*demand](s).Target }),
	value("size_by", choice(option[bool]{"requests", false}, option[bool]{"cpu", true}), "requests",
		"What the app is sized by: its requests or, for an event loop, its CPU use.",
		func(s scope) *bool { return &draft[*demand](s).ByCPU }),
	ruleSetting("hold", duration("100ms", "1d"), "How long a need for workers is held before the target shrinks.",
		func(r *policy.Rules) *time.Duration { return &r.Hold }),
)

type demand struct{ policy.Demand }

func (d *demand) build(scope, *visit) policy.Policy { return d.Demand }

var noneType = scalingType("none", func() none { return none{} }, engineSettings)

type none struct{}

func (none) build(scope, *visit) policy.Policy { return policy.None{} }

var stepType = scalingType("step", func() *steps { return &steps{} }, engineSettings,
	section("steps", "The changes, each from a load onwards.",
		value("above", ratio(100), "", "The load at or above which the step applies.",
			func(s scope) *float64 { return &draft[*steps](s).next.At }),
		value("below", ratio(100), "", "The load at or below which the step applies.",
			func(s scope) *float64 { return &draft[*steps](s).next.At }),
		required("by", integer(-1000, 1000), "2", "The change: positive with above, negative with below.",
			func(s scope) *int { return &draft[*steps](s).next.By }),
	).listed(items{most: 100, begin: func(s scope) scope { return s }}).finished(addStep),
)

type steps struct {
	policy.Steps
	next policy.Step
}

func addStep(s scope, v *visit) {
	if v.bad["above"] || v.bad["below"] || v.bad["by"] {
		return
	}
	if err := draft[*steps](s).add(v.get("above") != nil, v.get("below") != nil); err != nil {
		s.faults.add(v.place, "%s: %v", v.path, err)
	}
}

func (d *steps) add(above, below bool) error {
	step := d.next
	own, others, sign := &d.Above, d.Below, 1.0
	if below {
		own, others, sign = &d.Below, d.Above, -1
	}
	crossed := slices.IndexFunc(others, func(other policy.Step) bool { return sign*other.At >= sign*step.At })
	switch {
	case above == below:
		return errors.New("a step has either above or below, as in {above: 0.9, by: 4}")
	case sign*float64(step.By) <= 0:
		return fmt.Errorf("by is %d; make it positive with above, and negative with below", step.By)
	case slices.ContainsFunc(*own, func(other policy.Step) bool { return other.At == step.At }):
		return fmt.Errorf("another step starts at %v too; remove one", step.At)
	case crossed >= 0:
		return fmt.Errorf("the steps at %v and %v overlap; put every below under every above", others[crossed].At, step.At)
	}
	*own = append(*own, step)
	return nil
}

func (d *steps) build(s scope, v *visit) policy.Policy {
	if list := v.get("steps"); !v.bad["steps"] && (list == nil || len(list.items) == 0) {
		s.faults.add(cmp.Or(list, v.node).place, "%s.steps is missing; add it, as in steps: [{above: 0.9, by: 4}, {below: 0.1, by: -3}]", v.path)
	}
	return d.Steps
}
