//go:build bench

// Package bench is `make bench`. Each measure is a test that prints its figures
// beside their goals, and fails if it misses one.
//
// A measure calls testbed.Run only in subtests, so that measures run one after
// another. runAlone keeps the runs of one measure apart too.
package bench

import (
	"os"
	"strings"
	"testing"
)

// goal prints a figure with its goal, which format should both name.
func goal(t *testing.T, met bool, format string, args ...any) {
	t.Helper()
	if met {
		t.Logf("met:    "+format, args...)
	} else {
		t.Errorf("MISSED: "+format, args...)
	}
}

// logHostLoad shows how busy the host was, since every figure depends on it.
func logHostLoad(t *testing.T) {
	t.Helper()
	text, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("the host's load average over the last minute: %s", strings.Fields(string(text))[0])
}
