package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// HoldBoots keeps the workers that run gates.js in AppDir from listening, until open is called.
func (b *Bed) HoldBoots() (open func()) { return b.closeGate("hold-boot") }

// HoldExits keeps those workers alive after SIGTERM, until open is called.
func (b *Bed) HoldExits() (open func()) { return b.closeGate("hold-exit") }

func (b *Bed) closeGate(name string) (open func()) {
	b.t.Helper()
	path := b.WriteFile(filepath.Join(b.AppDir, name), "")
	return func() { b.Must(os.Remove(path)) }
}

// WaitStep waits until a worker that runs gates.js has "started", been "signalled" or "exited" by itself.
func (b *Bed) WaitStep(pid int, step string) {
	b.t.Helper()
	b.WaitFor(fmt.Sprintf("the worker %d notes %q", pid, step), func() bool {
		steps, _ := os.ReadFile(filepath.Join(b.AppDir, "steps.log")) // absent until the first step
		return strings.Contains(string(steps), fmt.Sprintln(step, pid))
	})
}
