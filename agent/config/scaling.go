package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/scalws/scalws/policy"
)

var scalingSettings = section("scaling", "The policy, and the engine's rules for it.",
	value("type", oneOf("threshold"), "threshold", "The policy.",
		func(s scope) *string { return &s.scaling.name }),
).typed(
	scalingType("threshold", func() *threshold { return &threshold{policy.DefaultThreshold()} },
		value("up_at", ratio(100), "", "The utilisation at or above which a window counts for scale_up.",
			func(s scope) *float64 { return &draft[*threshold](s).UpAt }),
		value("down_at", ratio(100), "", "The utilisation at or below which a window counts for scale_down.",
			func(s scope) *float64 { return &draft[*threshold](s).DownAt }),
		value("min_requests", integer(0, 1_000_000_000), "", "The fewest requests in a window that counts for scale_up.",
			func(s scope) *int { return &draft[*threshold](s).MinRequests }),
	),
).finished(buildPolicy)

// engineSettings take their defaults from the policy's DefaultRules.
var engineSettings = []*setting{
	value("up_windows", integer(1, 100_000), "", "The streak that fires scale_up.",
		func(s scope) *int { return &s.app.Workers.Scaling.Rules.UpWindows }),
	value("down_windows", integer(1, 100_000), "", "The streak that fires scale_down.",
		func(s scope) *int { return &s.app.Workers.Scaling.Rules.DownWindows }),
	value("up_cooldown", duration("0s", "30d"), "", "The least time between two firings of scale_up.",
		func(s scope) *time.Duration { return &s.app.Workers.Scaling.Rules.UpCooldown }),
	value("down_cooldown", duration("0s", "30d"), "", "The least time between two firings of scale_down.",
		func(s scope) *time.Duration { return &s.app.Workers.Scaling.Rules.DownCooldown }),
	value("rollback", oneOf(policy.RollbackAll, policy.RollbackScaleDown, policy.RollbackOff), "",
		"Which changes are undone when they make the app worse.",
		func(s scope) *policy.RollbackScope { return &s.app.Workers.Scaling.Rules.Rollback }),
	value("memory", oneOf(policy.MemoryCurrent, policy.MemoryWorkingSet), "",
		"Which reading of the tenant's memory can forbid growth.",
		func(s scope) *policy.MemoryGauge { return &s.app.Workers.Scaling.Rules.Memory }),
}

// A policyDraft holds the settings of one scaling type while they are read.
type policyDraft interface {
	// check reports settings that contradict each other.
	check(*visit, *Faults)
	build() policy.Policy
}

type scaling struct {
	name  string
	draft policyDraft
}

// scalingType makes the variant whose own keys set the fields of a D.
func scalingType[D policyDraft](name string, defaults func() D, keys ...*setting) variant {
	return variant{name: name, keys: slices.Concat(keys, engineSettings), begin: func(s scope) {
		s.scaling.draft = defaults()
		s.app.Workers.Scaling.Rules = s.scaling.draft.build().DefaultRules()
	}}
}

func draft[D policyDraft](s scope) D { return s.scaling.draft.(D) }

func buildPolicy(s scope, v *visit) {
	s.scaling.draft.check(v, &s.faults)
	s.app.Workers.Scaling.Policy = s.scaling.draft.build()
}

type threshold struct{ policy.Threshold }

func (t *threshold) build() policy.Policy { return t.Threshold }

func (t *threshold) check(v *visit, faults *Faults) {
	if !v.bad["up_at"] && !v.bad["down_at"] && t.DownAt >= t.UpAt {
		faults.add(cmp.Or(v.get("down_at"), v.get("up_at")).place,
			"%s: down_at (%v) is not below up_at (%v); lower down_at or raise up_at", v.path, t.DownAt, t.UpAt)
	}
}
