package testbed

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/scalws/scalws/agent/admin"
)

// Facts are what a worker of test/apps/forked says of itself.
type Facts struct {
	// Importer is the process that imported the app, and Backend the worker's PostgreSQL process.
	PID, Importer, Backend int
	Slot, Port, Tmp        string
	Random                 [2]float64
	// Read is the next three bytes of a file that was opened at import.
	Read  string
	Hooks []string
}

// WaitForked waits until an app has one ready template, and n ready slots, all of them forked.
func (b *Bed) WaitForked(id string, n int) admin.App {
	b.t.Helper()
	return b.WaitApp(id, fmt.Sprintf("has a template and %d forked workers", n), func(app admin.App) bool {
		return len(app.Templates) == 1 && app.Templates[0].State == admin.SlotReady && len(app.Slots) == n &&
			!slices.ContainsFunc(app.Slots, func(s admin.Slot) bool { return !s.Forked || s.State != admin.SlotReady })
	})
}

// UnitOf asks the kernel which unit a process is in.
func (b *Bed) UnitOf(pid int) string {
	b.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	b.Must(err)
	return strings.TrimSpace(string(text[strings.LastIndexByte(string(text), '/')+1:]))
}
