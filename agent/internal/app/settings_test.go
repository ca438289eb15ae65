package app

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/scalws/scalws/agent/config"
)

func TestSettingsOutlastTheAgent(t *testing.T) {
	parse := func(scaling string) *config.App {
		cfg, err := config.Parse([]config.Source{{Path: "/a.yaml", Text: `tenants: {t: {apps: {a: {listen: ":80", trusted_proxies: [10.0.0.0/8],
  runtime: {type: exec, directory: /, command: x, env: {SECRET: y}}, workers: {max: 7, scaling: ` + scaling + `}}}}}`},
			{Path: "/policies/own.star", Text: "def evaluate(s, params):\n    return hold()\n"}})
		if err != nil {
			t.Fatal(err)
		}
		return cfg.Apps()[0]
	}
	for _, scaling := range []string{
		"{up_at: 0.5}", "{type: target-tracking, target: 0.5}", "{type: step, steps: [{above: 0.9, by: 2}]}", "{type: demand, size_by: cpu}", "{type: none}", "{type: own}",
	} {
		cfg := parse(scaling)
		var restored settings
		text, err := json.Marshal(settings{App: cfg})
		if err == nil {
			err = json.Unmarshal(text, &restored)
		}
		want := *cfg
		want.Runtime = config.Runtime{}
		if got := restored.beside(cfg); err != nil || !reflect.DeepEqual(*got.App, want) {
			t.Errorf("with %s: got %+v, %v; want %+v", scaling, got.App, err, want)
		}
		if got := restored.beside(parse("{}")).Workers.Scaling.Policy; (got == nil) != (scaling == "{type: own}") {
			t.Errorf("with %s saved and another policy configured, the policy is %v", scaling, got)
		}
	}
}
