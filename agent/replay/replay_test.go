package replay

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
)

func run(t testing.TB, input string, apps ...string) (found []string, err error) {
	text := "tenants:\n  acme:\n    apps:\n"
	for i, app := range apps {
		text += fmt.Sprintf("      %s: {listen: \"127.0.0.1:%d\", runtime: {type: exec, directory: /srv, command: [./app]}}\n", app, 8080+i)
	}
	cfg, err := config.Parse([]config.Source{{Path: "scalws.yaml", Text: text}})
	if err != nil {
		t.Fatal(err)
	}
	_, err = Run(cfg, "in", strings.NewReader(input), Output{
		Warn: func(warning string) { found = append(found, warning) },
		Entry: func(e admin.Entry) error {
			found = append(found, fmt.Sprintf("%d %s %s %s %d>%d", e.Seq, e.Time.Format("04:05"), e.App, e.Event, e.Old, e.New))
			return nil
		},
	})
	return found, err
}

func busy(second int, more string) string {
	return fmt.Sprintf(`{"time":"2026-01-01T00:00:%02dZ","requests":100,"in_flight":4,"ready":1,"target":1.0%s}`+"\n", second, more)
}

func TestDecisions(t *testing.T) {
	const shop, fullShop, blog = `,"app":"shop"`, `,"app":"acme/shop"`, `,"app":"blog"`
	clean := busy(10, "") + busy(20, "") + busy(30, "")
	grown := "1 00:30 acme/shop recommended 1>2"
	for name, c := range map[string]struct {
		input, apps string
		want        []string
	}{
		"empty":                  {"", "shop", nil},
		"the only app":           {clean, "shop", []string{grown}},
		"no final line break":    {strings.TrimSpace(clean), "shop", []string{grown}},
		"BOM, CRLF, blank lines": {"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n \r\n"), "shop", []string{grown}},
		"nulls":                  {strings.ReplaceAll(clean, "}", `,"memory_pressure":null,"rejected":null}`), "shop", []string{grown}},
		"a state for each app, under either name": {
			busy(10, shop) + busy(10, blog) + busy(20, fullShop) + busy(20, blog) + busy(30, shop) + busy(30, blog),
			"shop blog", []string{grown, "2 00:30 acme/blog recommended 1>2"},
		},
		"the state comes with the first line": {
			busy(30, `,"engine":{"time":"2026-01-01T00:00:20Z","scale_up":{"streak":2}}`), "shop", []string{grown},
		},
		"as a data frame writes it": {
			strings.Replace(busy(30, `,"engine":{"time":"2026-01-01 01:00:20+01","scale_up":{"streak":2.0}}`), "T00:00:30Z", " 05:30:30.000+0530", 1),
			"shop", []string{grown},
		},
		"a reset ends a streak": {busy(10, "") + busy(20, `,"engine":{}`) + busy(30, `,"engine":null`), "shop", nil},
		"the clock was set back": {
			busy(50, "") + busy(10, `,"engine":{}`) + busy(20, "") + busy(30, ""), "shop",
			[]string{`in:2: the time of acme/shop goes back, and "engine" restarts it there; if exports overlap, decisions repeat`, grown},
		},
		"an unknown field": {
			strings.ReplaceAll(clean, "in_flight", "inflight"),
			"shop", []string{`in:1: "inflight" is not a field of a snapshot, and is ignored`},
		},
		"time stands still": {
			strings.Repeat(busy(10, ""), 3),
			"shop", []string{"in:2: the time of acme/shop does not advance; such snapshots are ignored"},
		},
	} {
		got, err := run(t, c.input, strings.Fields(c.apps)...)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s: error %v, -want +got:\n%s", name, err, diff)
		}
	}
}

func TestBadLineIsNamed(t *testing.T) {
	for _, c := range []struct{ line, want string }{
		{`{"time":`, "bad JSON"},
		{`{} {}`, "bad JSON"},
		{`null`, `"null" is not a JSON object`},
		{"\xff\xfe{\x00}\x00", "the text is UTF-16"},
		{`{"ready":1}`, `"time" is missing`},
		{`{"time":"noon"}`, `time is "noon"; give an RFC 3339 time`},
		{busy(20, `,"queued":-1`), "queued is -1; give a number from 0"},
		{busy(20, `,"memory_pressure":-0.5`), "memory_pressure is -0.5"},
		{busy(20, `,"p95_ms":1e300`), "p95_ms is 1e300"},
		{busy(20, `,"rejected":1.5`), "rejected is 1.5; give a whole number"},
		{busy(20, `,"rejected":"3"`), `rejected is "3"`},
		{busy(20, `,"error_ratio":20`), "error_ratio is 20; give a ratio"},
		{busy(20, `,"engine":3`), "engine is 3; give it as scalwsctl export prints it"},
		{busy(20, `,"engine":{"scale_up":{"streak":"2"}}`), `engine.scale_up.streak is "2"; give a whole number`},
		{busy(20, `,"p95_ms": NaN`), "bad JSON: invalid character 'N' looking for beginning of value; JSON has no NaN"},
		{`{"time":"2026-01-01 00:00:20"}`, `time is "2026-01-01 00:00:20"; give an RFC 3339 time`},
		{busy(20, `,"app":"wiki"`), `no app "wiki"`},
		{busy(20, ""), `"app" is missing, and the configuration has 2 apps`},
		{strings.Repeat("x", 2*maxLineBytes), "the line exceeds 64 KiB"},
	} {
		_, err := run(t, busy(10, `,"app":"shop"`)+"\n"+c.line, "shop", "blog")
		if err == nil || !strings.HasPrefix(err.Error(), "in:3: "+c.want) {
			t.Errorf("%.60q: error %v, want in:3: %s", c.line, err, c.want)
		}
	}
}

func TestAnEmbeddedStructIsMadeOnlyForItsFields(t *testing.T) {
	type Pool struct {
		Idle int `json:"idle"`
	}
	type outer struct {
		Ready int `json:"ready"`
		*Pool
	}
	for idle, want := range map[string]outer{"2.0": {1, &Pool{2}}, "0": {1, &Pool{}}, "null": {1, nil}} {
		var got outer
		unknown, err := fill(&got, fieldsOf(reflect.TypeOf(got)), map[string]json.RawMessage{"ready": []byte("1"), "idle": []byte(idle)})
		if err != nil || unknown != nil || !cmp.Equal(got, want) {
			t.Errorf("idle %s: got %+v, unknown %q, error %v", idle, got, unknown, err)
		}
	}
}

func TestAPoolsLinesRunUnderItsOwnScaling(t *testing.T) {
	const pool = `tenants:
  acme:
    pools:
      agents:
        runtime: {type: exec, directory: /srv, command: [./agent]}
        sessions: {autoscale: auto, scaling: {type: target-tracking}}
`
	const app = `    apps: {shop: {listen: ":80", runtime: {type: exec, directory: /srv, command: [./app]}}}`
	const full, grown = `,"active":7,"ceiling":7`, "acme/agents 7>10"
	for _, c := range []struct{ config, fields, want string }{
		{pool, full, grown},
		{pool + app, full, grown},
		{pool + app, full + `,"app":"agents"`, grown},
		{pool, "", `in:1: acme/agents is a pool, and the line has no "ceiling"; such snapshots count for no rule`},
	} {
		cfg, err := config.Parse([]config.Source{{Path: "scalws.yaml", Text: c.config}})
		if err != nil {
			t.Fatal(err)
		}
		var found []string
		_, err = Run(cfg, "in", strings.NewReader(`{"time":"2026-01-01T00:00:10Z"`+c.fields+"}"), Output{
			Warn: func(warning string) { found = append(found, warning) },
			Entry: func(e admin.Entry) error {
				found = append(found, fmt.Sprintf("%s %d>%d", e.App, e.Old, e.New))
				return nil
			},
		})
		if err != nil || strings.Join(found, "|") != c.want {
			t.Errorf("%s: %q, %v; want %s", c.fields, found, err, c.want)
		}
	}
}
