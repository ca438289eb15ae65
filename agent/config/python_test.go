package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalws/scalws/policy"
)

func withPython(keys string) string {
	return strings.Replace(withApp("workers: {autoscale: auto}"), "node, directory: /srv/shop, command: node server.js", "python, directory: ., "+keys, 1)
}

func TestPythonSettingsShapeTheWorkers(t *testing.T) {
	type shape struct {
		PerSlot, Target, Cap int
		Auto                 bool
	}
	node := mustParse(t, shop).Apps()[0].Workers
	target, limit := node.Scaling.TargetConcurrency, node.MaxConcurrency
	for keys, want := range map[string]shape{
		"":                                      {2, 1, 1, false},
		"server_workers: 9":                     {9, 1, 1, false},
		"server_workers: 9, process_pool: true": {1, 1, 1, true},
		"process_pool: true, args: --threads 4": {1, 4, 4, true},
		"args: [--threads=8]":                   {2, 8, 8, false},
		"args: []":                              {2, 1, 1, false},
		"args: -k gevent":                       {2, target, limit, false},
		"process_pool: true, interface: asgi":   {1, target, limit, true},
	} {
		t.Run(keys, func(t *testing.T) {
			app := mustParse(t, withPython(`app: "a.wsgi:app", `+keys)).Apps()[0]
			s := app.Workers.Scaling
			equal(t, shape{app.Runtime.WorkersPerSlot(), s.TargetConcurrency, app.Workers.MaxConcurrency, s.Mode == policy.Auto}, want)
			equal(t, strings.Contains(s.NotApplied, "process_pool"), !want.Auto)
			equal(t, s.Max > want.PerSlot, true)
		})
	}
}

func TestPythonFaults(t *testing.T) {
	for keys, want := range map[string]string{
		"venv: .venv":                    "app",
		"app: site/wsgi.py":              "MODULE:NAME",
		"app: a, interface: cgi":         "interface…asgi",
		"app: a, server_workers: 0":      "server_workers…1",
		"app: a, preload: true":          "preload…needs process_pool: true",
		"app: a, args: --workers 4":      "sets --workers itself",
		`app: a, args: ["--bind=:8000"]`: "sets --bind itself",
	} {
		_, err := parseTexts(withPython(keys))
		wantFaults(t, err, ":6: …"+want)
	}
}

func TestMissingPythonParts(t *testing.T) {
	load := func(keys string) error {
		_, err := Load(filepath.Join(writeTree(t, map[string]string{
			"scalws.yaml": withPython("app: a, " + keys), "v/bin/python": "", "v/pyvenv.cfg": "include-system-site-packages = false\n",
			"v/lib/python3.11/site-packages/gunicorn/__init__.py": "",
		}), "scalws.yaml"))
		return err
	}
	equal(t, load("venv: v"), nil)
	wantFaults(t, load("venv: v, interface: asgi"), ":6: …uvicorn is not installed…v/bin/pip install uvicorn")
	wantFaults(t, load("venv: gone"), ":6: …gone/bin/python…python3 -m venv")

	was := systemdPath
	t.Cleanup(func() { systemdPath = was })
	systemdPath = nil
	t.Setenv("PATH", "")
	wantFaults(t, load(""), ":6: …python3…apt install python3")
}
