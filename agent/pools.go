package agent

import (
	"context"
	"fmt"
	"maps"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/pool"
	"github.com/scalws/scalws/agent/internal/tenant"
)

// Acquire returns once the identity's session runs, and is held.
func (a *agent) Acquire(ctx context.Context, id string, claim admin.Claim) (admin.Session, error) {
	p, err := a.findPool(id)
	if err != nil {
		return admin.Session{}, err
	}
	return p.Acquire(ctx, claim)
}

// Release ends a hold.
func (a *agent) Release(id, identity string) error {
	p, err := a.findPool(id)
	if err != nil {
		return err
	}
	return p.Release(identity)
}

// End returns once the session has stopped.
func (a *agent) End(ctx context.Context, by admin.Caller, id, identity string) error {
	p, err := a.findPool(id)
	if err != nil {
		return err
	}
	return p.End(ctx, identity, by.Name)
}

// Sessions lists a pool's sessions.
func (a *agent) Sessions(id string) ([]admin.Session, error) {
	p, err := a.findPool(id)
	if err != nil {
		return nil, err
	}
	return p.Sessions(), nil
}

// findPool also finds one that has left the configuration, and still has held sessions.
func (a *agent) findPool(id string) (*pool.Pool, error) {
	pools := a.allPools()
	if p := pools[id]; p != nil {
		return p, nil
	}
	_, err := config.MatchName("pool", sortedKeys(pools), id)
	return nil, admin.Errorf(admin.ErrNotFound, "%v", err)
}

func (a *agent) allPools() map[string]*pool.Pool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.pools)
}

// poolNamed makes the pool if there is none. Its caller holds changeMu.
func (a *agent) poolNamed(id string) *pool.Pool {
	t := a.tenantNamed(tenantOf(id))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pools[id] == nil {
		a.pools[id] = pool.New(a.ctx, a.host, t, id)
	}
	return a.pools[id]
}

// poolConfig returns nil for a pool that is not configured.
func (a *agent) poolConfig(id string) *config.Pool {
	for _, cfg := range a.config().Pools() {
		if cfg.ID() == id {
			return cfg
		}
	}
	return nil
}

func (a *agent) steerPool(p *pool.Pool, by, id string, action admin.Action, ceiling int) error {
	a.changeMu.Lock()
	defer a.changeMu.Unlock()
	switch {
	case !p.Running():
		return fmt.Errorf("%s is down; scalwsctl reload brings it up", id)
	case action == admin.Scale:
		return p.Scale(ceiling, by)
	case action == admin.Pause, action == admin.Resume:
		p.Pause(action == admin.Pause, by)
		return nil
	case action != admin.Restart:
		return admin.Errorf(admin.ErrInvalid, "%s is a pool, and %s is for apps; scalwsctl end stops a session", id, action)
	}
	ctx, cancel := context.WithTimeout(a.ctx, managerTimeout)
	defer cancel()
	account, err := tenant.FindAccount(ctx, a.tenantConfig(tenantOf(id)), a.options.User)
	if err != nil {
		return err
	}
	change, err := p.Prepare(a.poolConfig(id), account, true)
	if err != nil {
		return err
	}
	if err := a.install(ctx, false, change.File); err != nil {
		return err
	}
	return p.Commit(change, a.config().Server.Optimizer, by)
}
