package agent

import (
	"context"
	"log"
	"slices"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/app"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// Down drains and stops every unit. Intent is kept, and a reload or a new agent brings the apps back.
func (a *agent) Down(ctx context.Context, caller admin.Caller) (admin.Result, error) {
	a.changeMu.Lock()
	var waits []app.Wait
	for id, app := range a.allApps() {
		waits = append(waits, a.retire(id, app, app.Retire()))
	}
	for id, pool := range a.allPools() {
		waits = append(waits, a.retire(id, pool, pool.Retire(true)))
	}
	a.changeMu.Unlock()
	a.auditHost("down", policy.Applied, caller.Name, "Every app is drained and stopped.")
	if err := await(ctx, waits); err != nil {
		return admin.Result{}, err
	}
	a.changeMu.Lock()
	defer a.changeMu.Unlock()
	a.removeTenants(ctx, nil)
	a.stopParentSlices(ctx)
	return admin.Result{}, nil
}

// A retiree is an app or a pool.
type retiree interface{ Remove(forget bool) bool }

// retire removes r once it has drained, whether or not anyone waits for that.
func (a *agent) retire(id string, r retiree, drained app.Wait) app.Wait {
	result := make(chan error, 1)
	go func() {
		err := drained(a.ctx)
		if err == nil {
			a.remove(id, r)
		}
		result <- err
	}()
	return func(ctx context.Context) error {
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *agent) remove(id string, r retiree) {
	ctx, cancel := context.WithTimeout(a.ctx, managerTimeout)
	defer cancel()
	a.changeMu.Lock()
	defer a.changeMu.Unlock()
	if app, pool := a.member(id); r != app && r != pool || !r.Remove(!a.configured(id)) {
		return
	}
	a.forget(id)
	a.removeTenants(ctx, a.config().Tenants)
}

// removeTenants stops the slices that have no app or pool left and are not to be kept.
func (a *agent) removeTenants(ctx context.Context, keep []*config.Tenant) {
	inUse := map[string]bool{}
	for _, id := range append(sortedKeys(a.allApps()), sortedKeys(a.allPools())...) {
		inUse[tenantOf(id)] = true
	}
	for name := range a.allTenants() {
		if inUse[name] || slices.ContainsFunc(keep, func(t *config.Tenant) bool { return t.Name == name }) {
			continue
		}
		slice := units.SliceName(name)
		err := a.host.Manager.Stop(ctx, slice)
		if err == nil {
			err = a.host.Units.Remove(slice)
		}
		if err != nil {
			log.Printf("remove the tenant %s: %v", name, err)
			continue
		}
		a.forgetTenant(name)
	}
}
