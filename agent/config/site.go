package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxStatic = 32

var (
	sitePattern = regexp.MustCompile(`^(\*\.)?([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?\.)*[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	siteName    = scalar(shape{name: "host name"}, func(text string) (string, error) {
		name := strings.TrimSuffix(strings.ToLower(text), ".")
		if len(name) > 253 || !sitePattern.MatchString(name) {
			return "", fmt.Errorf(`%s is not a host name; write it as in shop.example.com or "*.example.com", with no scheme, port or path, and in its xn-- form if it is not ASCII`, quote(text))
		}
		return name, nil
	})
	staticPrefix = regexp.MustCompile(`^/([^?#*%\s]*)$`)
)

var staticDirectories = kind[map[string]string]{shape{name: "variables"}, func(n *node) (map[string]string, error) {
	switch {
	case n.null:
		return nil, nil
	case n.kind != yaml.MappingNode:
		return nil, errors.New("takes PATH: directory pairs, as in {/static: staticfiles}")
	case len(n.keys) > maxStatic:
		return nil, fmt.Errorf("has %d paths, and the limit is %d", len(n.keys), maxStatic)
	}
	var faults Faults
	static := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(n.keys)) {
		dir, err := filePath.parse(n.keys[key])
		switch prefix, at := strings.TrimSuffix(path.Clean(key), "/"), n.keys[key].place; {
		case !staticPrefix.MatchString(key):
			faults.add(at, "%s is not a path prefix; write whole segments, as in /static, with no wildcard", quote(key))
		case err != nil:
			faults.add(at, "%s: %v", key, err)
		case static[prefix] != "":
			faults.add(at, "%s is there twice; remove one", quote(key))
		default:
			static[prefix] = dir
		}
	}
	if faults != nil {
		return nil, faults
	}
	return static, nil
}}

// probeOwnHost makes the app's first name the default ready_host of all its runtimes.
func probeOwnHost(app *App) {
	i := slices.IndexFunc(app.Hosts, func(name string) bool { return !strings.HasPrefix(name, "*") })
	if i < 0 {
		return
	}
	app.Runtime.ReadyHost = cmp.Or(app.Runtime.ReadyHost, app.Hosts[i])
	for _, route := range app.Routes {
		route.Runtime.ReadyHost = cmp.Or(route.Runtime.ReadyHost, app.Hosts[i])
	}
}

// checkHostNames blames the app that was written later.
func checkHostNames(d *decoder) {
	owners := map[string]string{}
	for _, s := range slices.SortedFunc(slices.Values(d.apps), func(a, b scope) int { return cmp.Compare(a.appNode.order, b.appNode.order) }) {
		for _, name := range s.app.Hosts {
			at := s.appNode.get("hosts").place
			if owner := owners[name]; owner != "" {
				d.faults.add(at, "%s.hosts: %s belongs to %s already; a name can have one app only, so remove it from one", s.appPath, name, owner)
			}
			owners[name] = cmp.Or(owners[name], fmt.Sprintf("%s (%s)", s.app.ID(), at))
		}
	}
}
