package app

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/atomicfile"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/units"
)

// A release is the revisions that serve together, one for each of the app's
// runtimes. The first is the default runtime's, the only one that is scaled.
type release []*runtimes.Revision

func (r release) find(id string) *runtimes.Revision {
	if i := slices.IndexFunc(r, func(rev *runtimes.Revision) bool { return rev.ID == id }); i >= 0 {
		return r[i]
	}
	return nil
}

func (r release) equal(other release) bool {
	return slices.EqualFunc(r, other, func(a, b *runtimes.Revision) bool { return a.ID == b.ID })
}

func (r release) String() string {
	ids := make([]string, len(r))
	for i, rev := range r {
		ids[i] = rev.ID
	}
	return strings.Join(ids, "+")
}

// with returns r and those of other that it lacks.
func (r release) with(other release) release {
	both := slices.Clone(r)
	for _, rev := range other {
		if r.find(rev.ID) == nil {
			both = append(both, rev)
		}
	}
	return both
}

// newRelease makes the release that cfg asks for. It takes from known each
// revision whose runtime is unchanged, and numbers new ones from generation.
func newRelease(cfg *config.App, owner runtimes.Owner, known release, generation int) (release, int, error) {
	var r release
	for _, route := range append([]*config.Route{{Runtime: cfg.Runtime}}, cfg.Routes...) {
		unchanged := func(rev *runtimes.Revision) bool {
			return rev.Route == route.Path && rev.Matches(route.Runtime, owner.UserName())
		}
		var rev *runtimes.Revision
		var err error
		if i := slices.IndexFunc(known, unchanged); i >= 0 {
			rev = new(*known[i])
		} else if rev, err = runtimes.Resolve(route.Runtime, owner, generation); err == nil {
			generation++
		} else {
			return nil, 0, fmt.Errorf("%s%s: %w", cfg.ID(), route.Path, err)
		}
		rev.Route, rev.Slots = route.Path, route.Workers
		r = append(r, rev)
	}
	return r, generation, nil
}

// Render returns the unit files of an app that starts now.
func Render(layout host.Layout, cfg *config.App, owner runtimes.Owner) ([]units.File, error) {
	r, _, err := newRelease(cfg, owner, nil, 0)
	if err != nil {
		return nil, err
	}
	return render(layout, cfg, owner.UserName(), r)
}

func socketOf(cfg *config.App) units.Socket {
	return units.Socket{Tenant: cfg.Tenant, App: cfg.Name, Listen: cfg.Listen, Group: cfg.ListenGroup}
}

func render(layout host.Layout, cfg *config.App, user string, r release) ([]units.File, error) {
	var roots []string
	for _, rev := range r {
		if rev.Root() != "" {
			roots = append(roots, rev.Root())
		}
	}
	all := []interface{ Render() (units.File, error) }{
		socketOf(cfg),
		units.Proxy{
			Tenant: cfg.Tenant, App: cfg.Name, User: user, Readable: roots, StopTimeout: cfg.Workers.StopTimeout,
			Command: []string{layout.Proxy, "--control", layout.ControlDir(cfg.ID())},
		},
	}
	for _, rev := range r {
		env := layout.EnvDir(cfg.ID(), rev.ID)
		all = append(all, units.Slot{
			Tenant: cfg.Tenant, App: cfg.Name, Revision: rev.ID, User: rev.User,
			Directory: rev.Directory, Writable: rev.Writable, Command: rev.Argv(layout.ServerConfig(cfg.ID(), rev.ID)),
			StopTimeout: cfg.Workers.StopTimeout, StopSignal: rev.StopSignal,
			EnvFile: filepath.Join(env, host.EnvFile), SlotEnvDir: env, RuntimeDir: host.SlotsDir(cfg.ID(), rev.ID),
		})
	}
	var files []units.File
	for _, unit := range all {
		file, err := unit.Render()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cfg.ID(), err)
		}
		files = append(files, file)
	}
	return files, nil
}

func (a *App) writeEnv(revision, name string, env map[string]string) error {
	return host.WriteEnv(filepath.Join(a.host.EnvDir(a.id, revision), name), env)
}

// writeFiles writes what a revision's slots read as they start.
func (a *App) writeFiles(rev *runtimes.Revision) error {
	if err := a.writeEnv(rev.ID, host.EnvFile, rev.Env); err != nil || rev.ServerConfig == "" {
		return err
	}
	path := a.host.ServerConfig(a.id, rev.ID)
	if err := atomicfile.Write(path, []byte(rev.ServerConfig), 0o600); err != nil {
		return err
	}
	return os.Chown(path, a.account.UID, -1)
}

// current returns the revisions that should have slots.
func (a *App) current() release { return a.intent.Serving.with(a.intent.Pending) }

func (a *App) removeUnusedRevisions() {
	for id := range a.installed {
		inUse := a.running && a.current().find(id) != nil || a.front.reserved.find(id) != nil
		if inUse || slices.ContainsFunc(a.slots, func(s *slot) bool { return s.revision == id }) {
			continue
		}
		if err := a.host.RemoveRevision(a.id, id); err != nil {
			a.logf("%v", err)
		}
		delete(a.installed, id)
	}
}
