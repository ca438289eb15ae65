package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/scalws/scalws/policy"
)

// A Section holds the value of each of its keys as one line of YAML.
type Section map[string]string

// WorkersSection returns what the files say under an app's workers.
func (c *Config) WorkersSection(app *App) Section {
	root, _ := mergeSources(c.Sources, new(Faults)) // they have been merged once already
	section := Section{}
	if n := root.get("tenants").get(app.Tenant).get("apps").get(app.Name).get("workers"); n != nil {
		for key, value := range n.keys {
			section[key] = value.oneLine()
		}
	}
	return section
}

// WorkersYAML writes a workers section, with its keys in the manual's order.
func (s Section) WorkersYAML() string {
	text := "workers:\n"
	for _, setting := range workerSettings.keys {
		if value, ok := s[setting.key]; ok {
			text += "  " + setting.key + ": " + value + "\n"
		}
	}
	return text
}

// WithWorkers returns a copy of an app that has another workers section.
func (c *Config) WithWorkers(app *App, section Section) (*App, error) {
	d := &decoder{config: &Config{}, policies: newLibrary(c.Sources[0].Path, nil)}
	root, err := mergeSources([]Source{{"the section", section.WorkersYAML()}}, &d.faults)
	if err != nil {
		return nil, err
	}
	app = new(*app)
	app.Workers = Workers{Scaling: policy.Config{Interval: app.Workers.Scaling.Interval}}
	d.decode(workerSettings, scope{decoder: d, app: app, runtime: &app.Runtime, scaling: &scaling{into: &app.Workers.Scaling}}, root.get("workers"), place{}, "workers")
	if len(d.faults) > 0 {
		return nil, d.faults.inOrder("")
	}
	return app, nil
}

var plainScalar = regexp.MustCompile(`^-?\w[\w./%-]*$`)

// quoteScalar leaves the type of a value alone, which a custom policy's params depend on.
func quoteScalar(text string, isString bool) string {
	var read any
	if plainScalar.MatchString(text) && yaml.Unmarshal([]byte(text), &read) == nil {
		if _, readAsString := read.(string); readAsString || !isString {
			return text
		}
	}
	return strconv.Quote(text)
}

func (n *node) oneLine() string {
	var parts []string
	switch {
	case n.null:
		return "null"
	case n.kind == yaml.SequenceNode:
		for _, item := range n.items {
			parts = append(parts, item.oneLine())
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case n.kind == yaml.MappingNode:
		for _, key := range slices.SortedFunc(maps.Keys(n.keys), func(a, b string) int { return cmp.Compare(n.keys[a].order, n.keys[b].order) }) {
			parts = append(parts, quoteScalar(key, false)+": "+n.keys[key].oneLine())
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return quoteScalar(n.text, n.tag == "!!str")
}
