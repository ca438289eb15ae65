package runtimes

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/units"
)

// findShared makes the program and its script absolute, since a session does not
// start in the directory that they were named from. It reports whether the
// program is each identity's own, and so cannot be looked for.
func (r *Revision) findShared() (ownProgram bool) {
	if script := config.NodeScript(r.Command); script != "" && !filepath.IsAbs(script) {
		if r.isShared(script) {
			r.Command[slices.Index(r.Command, script)] = filepath.Join(r.Directory, script)
		}
	}
	program := r.Command[0]
	if r.isShared(program) || !strings.Contains(program, "/") {
		return false
	}
	r.Command[0] = filepath.Join(r.Directory, r.OwnDirectory, program)
	return true
}

// isShared finds nothing above a parent that has yet to be made, where the next revision would not look.
func (r *Revision) isShared(name string) bool {
	top, _, _ := strings.Cut(r.OwnDirectory, "/")
	_, found := r.Runtime.SharedFile(name)
	return filepath.IsAbs(name) || found && strings.Contains(top, units.IdentityVariable)
}
