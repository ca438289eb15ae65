package config

import (
	"slices"
	"time"

	"github.com/scalws/scalws/policy"
)

var scalingSettings = scalingSection("threshold", thresholdType, trackingType, stepType, noneType, demandType)

var autoscaleSetting = modeSetting(policy.Recommend)

func modeSetting(fallback policy.Mode) *setting {
	return value("autoscale", oneOf(policy.Off, policy.Recommend, policy.Auto), string(fallback), "Whether decisions are made, recorded or applied.",
		func(s scope) *policy.Mode { return &s.scaling.into.Mode })
}

func checkBounds(s scope, v *visit, low, high string) {
	switch bounds := s.scaling.into; {
	case v.bad[low] || v.bad[high] || bounds.Min <= bounds.Max:
	case v.get(high) == nil:
		s.faults.add(v.get(low).place, "%s: %s (%d) is above the default %s (%d); set %s to %d or more", v.path, low, bounds.Min, high, bounds.Max, high, bounds.Min)
	default:
		s.faults.add(v.get(low).place, "%s: %s (%d) is above %s (%d); lower %s or raise %s", v.path, low, bounds.Min, high, bounds.Max, low, high)
	}
}

// scalingSection takes the built-in types. Any other name is that of a custom policy.
func scalingSection(fallback string, types ...variant) *setting {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.name
	}
	kind := value("type", oneOf(names...), fallback, "The policy: a built-in one, or NAME for policies/NAME.star.",
		func(s scope) *string { return &s.scaling.name })
	kind.others = func(s scope) []string { return s.policies.names() }
	kind.set = func(s scope, n *node) (err error) {
		s.scaling.name, err = s.policies.match(names, n)
		return err
	}
	return section("scaling", "The policy, and the engine's rules for it.", kind).
		typed(append(types, customType)...).finished(buildPolicy)
}

// engineSettings take their defaults from the policy's DefaultRules.
var engineSettings = slices.Concat([]*setting{
	ruleSetting("up_windows", integer(1, 100_000), "The streak that fires scale_up.",
		func(r *policy.Rules) *int { return &r.UpWindows }),
	ruleSetting("down_windows", integer(1, 100_000), "The streak that fires scale_down.",
		func(r *policy.Rules) *int { return &r.DownWindows }),
}, streaklessSettings)

var streaklessSettings = []*setting{
	ruleSetting("up_cooldown", duration("0s", "30d"), "The least time between two firings of scale_up.",
		func(r *policy.Rules) *time.Duration { return &r.UpCooldown }),
	ruleSetting("down_cooldown", duration("0s", "30d"), "The least time between two firings of scale_down.",
		func(r *policy.Rules) *time.Duration { return &r.DownCooldown }),
	ruleSetting("rollback", oneOf(policy.RollbackAll, policy.RollbackScaleDown, policy.RollbackOff),
		"Which changes are undone when they make the app worse.",
		func(r *policy.Rules) *policy.RollbackScope { return &r.Rollback }),
	ruleSetting("memory", oneOf(policy.MemoryCurrent, policy.MemoryWorkingSet),
		"Which reading of the tenant's memory can forbid growth.",
		func(r *policy.Rules) *policy.MemoryGauge { return &r.Memory }),
}

// ruleSetting waits with its value until the policy is built, since a custom one has no defaults before.
func ruleSetting[V any](key string, k kind[V], help string, field func(*policy.Rules) *V) *setting {
	return value(key, k, "", help, func(s scope) *V {
		given := new(V)
		s.scaling.overrides = append(s.scaling.overrides, func(r *policy.Rules) { *field(r) = *given })
		return given
	})
}

// A policyDraft holds the settings of one scaling type while they are read.
type policyDraft interface {
	// build reports settings that contradict each other, and may then return nil.
	build(scope, *visit) policy.Policy
}

// scaling is a scaling section while it is read.
type scaling struct {
	into      *policy.Config
	name      string
	draft     policyDraft
	overrides []func(*policy.Rules)
	// timezone is that of the workers section around it.
	timezone string
}

// scalingType makes the variant whose own keys set the fields of a D.
func scalingType[D policyDraft](name string, defaults func() D, engine []*setting, keys ...*setting) variant {
	return variant{name: name, keys: slices.Concat(keys, engine), begin: func(s scope) { s.scaling.draft = defaults() }}
}

func draft[D policyDraft](s scope) D { return s.scaling.draft.(D) }

func buildPolicy(s scope, v *visit) {
	p := s.scaling.draft.build(s, v)
	if p == nil {
		return
	}
	into := s.scaling.into
	into.Policy, into.Rules = p, p.DefaultRules()
	if into.Pool {
		into.Rules.Rollback = policy.RollbackOff
	}
	for _, override := range s.scaling.overrides {
		override(&into.Rules)
	}
	if v.get("hold") != nil {
		into.Rules.ForkHold = 0 // a hold that is written out is meant for forks too
	}
}

// WithScaling returns an app's settings for the engine under another scaling
// section, given as a type's name or as YAML such as {type: step, steps: [...]}.
func (c *Config) WithScaling(app *App, text string) (policy.Config, error) {
	if validPolicyName.MatchString(text) {
		text = "type: " + text
	}
	d := &decoder{config: &Config{}, policies: newLibrary(c.Sources[0].Path, nil)}
	root, err := mergeSources([]Source{{quote(text), text}}, &d.faults)
	if err != nil {
		return policy.Config{}, err
	}
	settings := app.Workers.Scaling
	d.decode(scalingSettings, scope{decoder: d, scaling: &scaling{into: &settings}}, root, place{}, "scaling")
	if len(d.faults) > 0 {
		return policy.Config{}, d.faults.inOrder("")
	}
	return settings, nil
}
