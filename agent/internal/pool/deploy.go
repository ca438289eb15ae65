package pool

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/custom"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// sessionEnvDir keeps the sessions' files apart from the revision's, whatever their identities.
const sessionEnvDir = "sessions"

// A Change is a configuration made ready for one pool. Making it alters nothing.
type Change struct {
	// File must be installed and loaded before Commit.
	File units.File

	cfg        *config.Pool
	account    tenant.Account
	revision   *runtimes.Revision
	generation int
}

// Prepare keeps the revision if its runtime and limits are unchanged, unless afresh is set.
// New limits make a new revision, because a lower one could kill a held session.
func (p *Pool) Prepare(cfg *config.Pool, account tenant.Account, afresh bool) (c *Change, err error) {
	p.mu.Lock()
	c = &Change{cfg: cfg, account: account, revision: p.intent.Revision, generation: p.intent.Generation}
	afresh = afresh || !reflect.DeepEqual(p.intent.Limits, cfg.Sessions.Limits)
	p.mu.Unlock()
	if afresh || c.revision == nil || !c.revision.Matches(cfg.Runtime, account.Name) {
		if c.revision, err = runtimes.Resolve(cfg.Runtime, account, c.generation); err != nil {
			return nil, fmt.Errorf("%s: %w", p.id, err)
		}
		c.generation++
	}
	c.File, err = render(p.host.Layout, cfg, c.revision)
	return c, err
}

// Render returns the unit file of a pool that starts now.
func Render(layout host.Layout, cfg *config.Pool, owner runtimes.Owner) (units.File, error) {
	rev, err := runtimes.Resolve(cfg.Runtime, owner, 0)
	if err != nil {
		return units.File{}, fmt.Errorf("%s: %w", cfg.ID(), err)
	}
	return render(layout, cfg, rev)
}

func render(layout host.Layout, cfg *config.Pool, rev *runtimes.Revision) (units.File, error) {
	env := layout.EnvDir(cfg.ID(), rev.ID)
	file, err := units.Session{
		Slot: units.Slot{
			Tenant: cfg.Tenant, App: cfg.Name, Revision: rev.ID, User: rev.User, Directory: rev.Directory, Command: rev.Command,
			Writable: append(slices.Clone(rev.Writable), socketsDir(layout, cfg.ID())), StopTimeout: cfg.Sessions.StopTimeout,
			EnvFile: filepath.Join(env, host.EnvFile), SlotEnvDir: filepath.Join(env, sessionEnvDir),
		},
		OwnDirectory: rev.OwnDirectory, Limits: units.Limits(cfg.Sessions.Limits),
	}.Render()
	if err != nil {
		return file, fmt.Errorf("%s: %w", cfg.ID(), err)
	}
	return file, nil
}

// Commit puts a change in force for new sessions. Those that exist go on as they are.
func (p *Pool) Commit(c *Change, optimizer config.Optimizer, by string) (err error) {
	p.do(func() {
		if err = os.MkdirAll(socketsDir(p.host.Layout, p.id), 0o755); err == nil {
			err = host.WriteEnv(filepath.Join(p.host.EnvDir(p.id, c.revision.ID), host.EnvFile), c.revision.Env)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", p.id, err)
			return
		}
		if p.stage == running && !custom.Same(p.cfg.Sessions.Scaling.Policy, c.cfg.Sessions.Scaling.Policy) {
			p.intent.Engine = p.intent.Engine.ForNewPolicy()
		}
		if old := p.intent.Revision; old != nil && old.ID != c.revision.ID {
			p.audit("deploy", policy.Applied, p.intent.Ceiling, by, fmt.Sprintf("New sessions run revision %s, in place of %s.", c.revision.ID, old.ID))
		}
		p.cfg, p.account, p.optimizer, p.installed[c.revision.ID] = c.cfg, c.account, optimizer, true
		p.intent.Revision, p.intent.Limits, p.intent.Generation = c.revision, c.cfg.Sessions.Limits, c.generation
		p.enter(running)
		p.fitCeiling(by)
		p.save()
	})
	return err
}

func (p *Pool) enter(next stage) {
	p.stage = next
	for _, s := range p.intent.Sessions {
		p.tracker.Observe(s.unit)
	}
}

func (p *Pool) fitCeiling(by string) {
	low, high := p.bounds()
	scaling, ceiling := p.cfg.Sessions.Scaling, p.intent.Ceiling
	scaled := scaling.Mode == policy.Auto && scaling.Policy != policy.None{}
	byHand := p.intent.Change != nil && p.intent.Change.Rule == "scale"
	switch {
	case ceiling == 0:
		p.intent.Ceiling = high
	case !scaled && !byHand && ceiling != high:
		p.audit("bounds", policy.Applied, high, by, fmt.Sprintf("No policy moves the ceiling, so it is at sessions.max_active, %d.", high))
	case ceiling < low || ceiling > high:
		p.audit("bounds", policy.Applied, min(max(ceiling, low), high), by, fmt.Sprintf("The ceiling of %d lay outside the new bounds of %d to %d.", ceiling, low, high))
	}
}

// Running reports whether the pool is configured and has not been retired.
func (p *Pool) Running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stage == running
}

// Retire stops the sessions that are not held, and the others as they are released,
// or with all at once. Its wait ends when none is left, or the pool runs again.
func (p *Pool) Retire(all bool) func(context.Context) error {
	done := make(chan struct{})
	p.do(func() {
		p.retired = append(p.retired, done)
		p.enter(max(p.stage, removed))
		if all {
			clear(p.intent.Places)
			p.stage, p.unsaved = down, true
		}
	})
	return func(ctx context.Context) error { return p.wait(ctx, done) }
}

// Remove deletes the files of a retired pool, and with forget its intent too.
// It reports false if the pool has been put back meanwhile.
func (p *Pool) Remove(forget bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage == running || len(p.intent.Sessions) > 0 {
		return false
	}
	p.removeUnusedRevisions(true)
	p.host.RemoveEmptyDirs(p.id)
	if forget {
		p.host.Store.Delete(p.record())
	}
	return true
}

// removeUnusedRevisions keeps the latest unless told otherwise, since a prepared change may use it again.
func (p *Pool) removeUnusedRevisions(latestToo bool) {
	unused := maps.Clone(p.installed)
	if rev := p.intent.Revision; rev != nil && !latestToo {
		delete(unused, rev.ID)
	}
	for _, s := range p.intent.Sessions {
		delete(unused, s.Revision)
	}
	for id := range unused {
		if err := p.host.RemoveRevision(p.id, id); err != nil {
			p.logf("%v", err)
		}
		delete(p.installed, id)
	}
}
