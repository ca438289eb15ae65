package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(yaml|python)\n(.*?)^```")
	firstKey  = regexp.MustCompile(`(?m)^([\w-]+):`)
)

// whole puts a fragment of the manual where its first key belongs.
func whole(fragment string) string {
	indent := func(depth int) string {
		return regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(fragment, strings.Repeat("  ", depth)+"$1")
	}
	const apps = "tenants:\n  acme:\n    apps:\n"
	switch key := firstKey.FindStringSubmatch(fragment)[1]; {
	case takes(schema.keys, key):
		return fragment
	case key != "runtime" && takes(appSettings.keys, key):
		return shop + indent(4)
	case key == "backlog":
		return withApp("background:") + "          mail:\n            command: x\n" + indent(6)
	case takes(workerSettings.keys, key):
		return withApp("workers:") + indent(5)
	case takes(runtimeSettings.allKeys(), key):
		return apps + "      wiki:\n        listen: ':80'\n        runtime:\n          type: php-fpm\n          directory: /srv/wiki\n" + indent(5)
	}
	return apps + indent(3)
}

// The manual's directories and programs are not on this host, so this is check --offline.
func TestEveryExampleInTheManualPassesCheck(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	examples := map[string]map[string]string{}
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		equal(t, err, nil)
		for i, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
			name := fmt.Sprintf("%s, block %d", filepath.Base(page), i+1)
			switch {
			case strings.HasPrefix(block[2], "# prometheus.yml"):
			case block[1] == "yaml":
				examples[name] = map[string]string{"scalws.yaml": whole(block[2])}
			case strings.Contains(block[2], "def evaluate"):
				examples[name] = map[string]string{"scalws.yaml": withScaling("{type: own}"), "policies/own.star": block[2]}
			}
		}
	}
	shipped, err := os.ReadFile("../../packaging/scalws.yaml")
	equal(t, err, nil)
	_, commented, _ := strings.Cut(string(shipped), "\n\n")
	examples["the packaged file"] = map[string]string{"scalws.yaml": regexp.MustCompile(`(?m)^#`).ReplaceAllString(commented, "")}
	if len(examples) < 20 {
		t.Errorf("found only %d examples", len(examples))
	}

	validate := validator(t)
	for name, files := range examples {
		if _, err := LoadOffline(filepath.Join(writeTree(t, files), "scalws.yaml")); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if err := validate(files["scalws.yaml"]); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
