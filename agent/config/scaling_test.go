package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/policy"
)

func withScaling(text string) string { return withApp("workers: {scaling: " + text + "}") }

func TestEachScalingTypeBuildsItsPolicy(t *testing.T) {
	standard := policy.Rules{UpWindows: 1, DownWindows: 3, DownCooldown: time.Minute, Rollback: policy.RollbackScaleDown, Memory: policy.MemoryWorkingSet}
	for text, want := range map[string]policy.Policy{
		"{type: none}":            policy.None{},
		"{type: Target-Tracking}": policy.TargetTracking{Target: 0.7, Tolerance: 0.1},
		"{type: target-tracking, target: 50%, tolerance: 0}": policy.TargetTracking{Target: 0.5},
		"{type: step, steps: [{below: 0.3, by: -1}, {above: 90%, by: +4}, {below: 0.1, by: -3}]}": policy.Steps{
			Above: []policy.Step{{At: 0.9, By: 4}}, Below: []policy.Step{{At: 0.3, By: -1}, {At: 0.1, By: -3}},
		},
	} {
		got := mustParse(t, withScaling(text)).Apps()[0].Workers.Scaling
		equal(t, got.Policy, want)
		equal(t, got.Rules, standard)
	}
}

func TestScalingFaults(t *testing.T) {
	for text, want := range map[string]string{
		"{type: step, steps: [{above: 1, by: 1}], up_at: 1}": `"up_at"…belongs to type threshold;`,
		"{target: 0.5}":                                                    "belongs to type target-tracking",
		"{type: none, params: {a: 1}}":                                     "belongs to a custom policy",
		"{type: target-tracking, target: 70}":                              `"70" is not a ratio from 0 to 1`,
		"{type: target-tracking, target: 0}":                               "too low",
		"{type: demand, up_windows: 2}":                                    `"up_windows"…belongs to type threshold or`,
		"{type: step}":                                                     "steps is missing",
		"{type: step, steps: [{by: 1}]}":                                   "either above or below",
		"{type: step, steps: [{above: 1}]}":                                "by is missing",
		"{type: step, steps: [{below: 0.1, by: 3}]}":                       "negative with below",
		"{type: step, steps: [{above: 1, by: 1}, {above: 100%, by: 2}]}":   "starts at 1 too",
		"{type: step, steps: [{above: 0.5, by: 1}, {below: 0.5, by: -1}]}": "overlap",
		"{type: step, steps: [{below: 0.6, by: -1}, {above: 0.5, by: 1}]}": "overlap",
		"{type: treshold, up_at: 1}":                                       `did you mean "threshold"`,
		"{type: mine, params: {a: 1}}":                                     "threshold, target-tracking, step…/etc/policies/mine.star",
		"{type: picky, params: {limit: high}}":                             "params: limit must be a number",
		"{type: picky, params: 3}":                                         "is a section",
	} {
		_, err := parseTexts(withScaling(text))
		wantFaults(t, err, ":7: …"+want)
	}
}

func TestDemandTakesItsHoldAndOneServerNoStandby(t *testing.T) {
	got := mustParse(t, withScaling("{type: demand, target: 80%, hold: 1m}")).Apps()[0].Workers.Scaling
	equal[policy.Policy](t, got.Policy, policy.Demand{Target: 0.8})
	equal(t, got.Rules, policy.Rules{UpWindows: 1, DownWindows: 1, Hold: time.Minute, Rollback: policy.RollbackOff, Memory: policy.MemoryWorkingSet})

	_, err := parseTexts(strings.Replace(withApp("workers: {standby: 1}"), "node, directory: /srv/shop, command: node server.js", "python, directory: /srv, app: 'a:b'", 1))
	wantFaults(t, err, ":7: …standby…process_pool")
}

func TestANoBreakSpaceIsNamed(t *testing.T) {
	// Each ~ stands for a no-break space.
	for _, c := range []struct{ clean, typed, want string }{
		{"runtime: ", "runtime:~", ":6: …no-break space"},
		{"listen: ", "listen:~", ":5: …no-break space"},
		{"        runtime:", "   ~    runtime:", ":6: …no-break space"},
		{"        runtime:", "       ~runtime:", ":6: …no-break space"},
		{"tenants:", "# note:~text\nserver: 'a:~b'\n\n\nserver: a: b\ntenants:", ":5: …check the indentation"},
	} {
		_, err := parseTexts(strings.Replace(shop, c.clean, strings.ReplaceAll(c.typed, "~", "\u00a0"), 1))
		wantFaults(t, err, c.want)
	}
}

type picky struct {
	policy.Threshold
	limit int
}

func (p picky) Evaluate(policy.Input) (policy.Wish, error) { return policy.ScaleOut(p.limit, ""), nil }

func init() {
	RegisterPolicy("picky", func(params map[string]any) (policy.Policy, error) {
		limit, ok := params["limit"].(int)
		if !ok {
			return nil, errors.New("limit must be a number")
		}
		return picky{limit: limit}, nil
	})
}

func wishOf(t *testing.T, scaling policy.Config) policy.Wish {
	t.Helper()
	wish, err := scaling.Policy.Evaluate(policy.Input{})
	equal(t, err, nil)
	return wish
}

func TestRegisteredPolicyBringsItsOwnRules(t *testing.T) {
	got := mustParse(t, withScaling("{type: picky, params: {limit: 7}, up_windows: 9}")).Apps()[0].Workers.Scaling
	want := policy.Threshold{}.DefaultRules()
	want.UpWindows = 9
	equal(t, got.Rules, want)
	equal(t, got.Policy.Name(), "picky")
	equal(t, wishOf(t, got).By, 7)
}

func TestScriptsAreFoundCheckedAndSaved(t *testing.T) {
	dir := writeTree(t, map[string]string{
		"scalws.yaml":          withScaling(`{type: echo, params: {a.b: 1, c: [1.5, "2", true, null], d: {e: 2026-01-01}}}`),
		"broken.yaml":          withScaling("{type: broken}"),
		"missing.yaml":         withScaling("{type: other}"),
		"policies/Echo.star":   "def evaluate(s, params):\n    return hold(str(params))\n",
		"policies/broken.star": "def evaluate(s, params):\n    return nothing\n",
	})
	_, err := LoadOffline(filepath.Join(dir, "broken.yaml"))
	wantFaults(t, err, "policies/broken.star:2: undefined: nothing")
	_, err = LoadOffline(filepath.Join(dir, "missing.yaml"))
	wantFaults(t, err, "missing.yaml:7: …none, demand, broken, echo, picky")

	loaded, err := LoadOffline(filepath.Join(dir, "scalws.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	other, err := loaded.WithScaling(loaded.Apps()[0], "echo")
	equal(t, err, nil)
	equal(t, wishOf(t, other).Reason, "{}")
	other, err = loaded.WithScaling(loaded.Apps()[0], "{type: target-tracking, target: 0.5}")
	equal(t, err, nil)
	equal[policy.Policy](t, other.Policy, policy.TargetTracking{Target: 0.5, Tolerance: 0.1})

	equal(t, os.RemoveAll(dir), nil)
	saved, err := Parse(loaded.Sources)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, saved.Sources, loaded.Sources)
	equal(t, wishOf(t, saved.Apps()[0].Workers.Scaling).Reason, `{"a.b": 1, "c": [1.5, "2", True, None], "d": {"e": "2026-01-01"}}`)
}

func TestAHoldThatIsWrittenOutIsForForksToo(t *testing.T) {
	for text, want := range map[string]time.Duration{"{type: demand}": 2 * time.Second, "{type: demand, hold: 10s}": 0} {
		equal(t, mustParse(t, withScaling(text)).Apps()[0].Workers.Scaling.Rules.ForkHold, want)
	}
}
