// Package host holds what all tenants share: the manager, the directories,
// the state, the audit log and the recordings.
package host

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strconv"

	"github.com/scalws/scalws/agent/internal/audit"
	"github.com/scalws/scalws/agent/internal/recording"
	"github.com/scalws/scalws/agent/internal/state"
	"github.com/scalws/scalws/units"
)

// A Host is safe for concurrent use.
type Host struct {
	Layout
	Manager  *units.Manager
	Units    units.Dir
	Store    *state.Store
	Audit    *audit.Log
	Recorder *recording.Recorder
	Ports    Ports
}

// A Layout says where things are.
type Layout struct {
	// User is set under a user manager, where everything runs as the caller.
	User bool
	// RuntimeRoot is /run, or $XDG_RUNTIME_DIR.
	RuntimeRoot string
	// Proxy is the path of scalws-proxy.
	Proxy string
}

// NewLayout finds scalws-proxy beside the running program.
func NewLayout(user bool) (Layout, error) {
	root, err := units.RuntimeRoot(user)
	if err != nil {
		return Layout{}, err
	}
	self, err := os.Executable()
	return Layout{User: user, RuntimeRoot: root, Proxy: filepath.Join(filepath.Dir(self), "scalws-proxy")}, err
}

// Owner names an agent by its state directory. It keeps two agents on one
// manager, such as the demo's and the user's own, off each other's units.
func Owner(stateDir string) string {
	sum := sha256.Sum256([]byte(stateDir))
	return hex.EncodeToString(sum[:8])
}

// VolatileState holds the copy of the state that lasts until a reboot.
func (l Layout) VolatileState(owner string) string {
	return filepath.Join(l.RuntimeRoot, "scalws", "state", owner)
}

// ControlDir holds an app's plan and control socket.
func (l Layout) ControlDir(app string) string {
	return filepath.Join(l.RuntimeRoot, "scalws", "control", app)
}

// ServerConfig is the file generated for a revision's server, which only the tenant may read.
func (l Layout) ServerConfig(app, revision string) string {
	return filepath.Join(l.ControlDir(app), revision+".conf")
}

// EnvDir holds a revision's environment, which only the manager may read.
func (l Layout) EnvDir(app, revision string) string {
	return filepath.Join(l.RuntimeRoot, "scalws", "env", app, revision)
}

// SlotsDir is the parent of a revision's slot directories, relative to RuntimeRoot.
func SlotsDir(app, revision string) string { return filepath.Join("scalws", "slots", app, revision) }

// SlotSocket is where a slot's worker listens.
func (l Layout) SlotSocket(app, revision string, number int) string {
	return filepath.Join(l.RuntimeRoot, SlotsDir(app, revision), strconv.Itoa(number), "sock")
}

// RemoveEmptyDirs tidies up after an app, and after its tenant if it was the last.
func (l Layout) RemoveEmptyDirs(app string) {
	for _, dir := range []string{l.ControlDir(app), l.EnvDir(app, ""), filepath.Join(l.RuntimeRoot, SlotsDir(app, ""))} {
		_ = os.Remove(dir)
		_ = os.Remove(filepath.Dir(dir))
	}
}
