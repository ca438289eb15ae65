// Package host holds what all tenants share: the manager, the directories,
// the state, the audit log and the recordings.
package host

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/scalws/scalws/agent/internal/audit"
	"github.com/scalws/scalws/agent/internal/capacity"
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
	History  History
	Ports    Ports
	Machine  capacity.Machine
	Cores    *capacity.Cores
	Boots    *capacity.Boots
	Memory   *capacity.Memory
	// Drained fails every app's health checks. DrainMu orders its changes with their records.
	Drained atomic.Bool
	DrainMu sync.Mutex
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

// maxSocketPath is the size of sun_path, less its NUL.
const maxSocketPath = 107

// CheckSocketPath refuses a path that no worker could bind.
func CheckSocketPath(path string) error {
	if len(path) > maxSocketPath {
		return fmt.Errorf("its socket's path %s is longer than %d bytes; shorten the app's name", path, maxSocketPath)
	}
	return nil
}

// RemoveRevision needs no daemon-reload: systemd has unloaded the revision's stopped instances.
func (h *Host) RemoveRevision(id, revision string) error {
	tenant, name, _ := strings.Cut(id, "/")
	_ = os.Remove(filepath.Join(h.RuntimeRoot, SlotsDir(id, revision)))
	err := errors.Join(h.Units.Remove(units.SlotTemplate(tenant, name, revision)),
		os.RemoveAll(h.EnvDir(id, revision)), os.RemoveAll(h.ServerConfig(id, revision)))
	if err != nil {
		return fmt.Errorf("remove revision %s: %w", revision, err)
	}
	return nil
}

// Record names an app's or a pool's record in the store.
func Record(prefix, id string) string { return prefix + strings.Replace(id, "/", ".", 1) }

// Recorded lists the ids that have a Record.
func (h *Host) Recorded(prefix string) (ids []string) {
	for _, name := range h.Store.Names(prefix) {
		ids = append(ids, strings.Replace(strings.TrimPrefix(name, prefix), ".", "/", 1))
	}
	return ids
}
