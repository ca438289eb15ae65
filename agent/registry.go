package agent

import (
	"maps"
	"slices"
	"strings"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/app"
	"github.com/scalws/scalws/agent/internal/pool"
	"github.com/scalws/scalws/agent/internal/tenant"
)

func (a *agent) config() *config.Config {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cfg
}

func (a *agent) tenantNamed(name string) *tenant.Tenant {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.tenants[name] == nil {
		a.tenants[name] = tenant.New(name, a.host.Cores, a.host.Memory)
	}
	return a.tenants[name]
}

// appNamed makes the app if there is none. Its caller holds changeMu.
func (a *agent) appNamed(id string) *app.App {
	t := a.tenantNamed(tenantOf(id))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.apps[id] == nil {
		a.apps[id] = app.New(a.ctx, a.host, t, id)
	}
	return a.apps[id]
}

// member returns the app or the pool that has an id, or neither.
func (a *agent) member(id string) (*app.App, *pool.Pool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.apps[id], a.pools[id]
}

func (a *agent) forget(id string) {
	if app, pool := a.member(id); app != nil {
		app.Close()
	} else {
		pool.Close()
	}
	a.host.History.Forget(id)
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.apps, id)
	delete(a.pools, id)
}

func (a *agent) forgetTenant(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.tenants, name)
	a.host.Cores.Locate(name, "")
}

func (a *agent) configured(id string) bool {
	t := a.tenantConfig(tenantOf(id))
	return t != nil && slices.ContainsFunc(t.Apps, func(app *config.App) bool { return app.ID() == id }) || a.poolConfig(id) != nil
}

func tenantOf(id string) string {
	name, _, _ := strings.Cut(id, "/")
	return name
}

func (a *agent) allApps() map[string]*app.App {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.apps)
}

func (a *agent) allTenants() map[string]*tenant.Tenant {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.tenants)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// tenantConfig returns nil for a tenant that is not configured.
func (a *agent) tenantConfig(name string) *config.Tenant {
	for _, t := range a.config().Tenants {
		if t.Name == name {
			return t
		}
	}
	return nil
}
