package agent

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/app"
	"github.com/scalws/scalws/agent/internal/pool"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// Reload returns once the configuration on disk serves.
func (a *agent) Reload(ctx context.Context, caller admin.Caller, force bool) (admin.Result, error) {
	waits, err := a.reload(caller.Name, force)
	if err != nil {
		return admin.Result{}, err
	}
	return admin.Result{Notes: a.needsRestart()}, await(ctx, waits)
}

func (a *agent) reload(by string, force bool) ([]app.Wait, error) {
	// Not the caller's context: a change that has begun is finished.
	ctx, cancel := context.WithTimeout(a.ctx, managerTimeout)
	defer cancel()
	a.changeMu.Lock()
	defer a.changeMu.Unlock()

	a.forgetCounts()
	defer a.discard(a.allApps(), a.allPools(), a.allTenants())
	var p *proposal
	cfg, err := config.Load(a.options.ConfigPath)
	if err == nil {
		p, err = a.prepare(ctx, cfg)
		err = errors.Join(err, a.checkAddresses(cfg))
	}
	if p != nil && !force {
		err = errors.Join(err, a.checkLimits(cfg))
	}
	if err != nil {
		a.rejectConfig(err)
		a.auditHost("reload", policy.Failed, by, "The configuration was refused; scalwsctl check says why.")
		return nil, fmt.Errorf("%w\nNothing was changed", err)
	}
	a.mu.Lock()
	a.configError = ""
	a.mu.Unlock()
	a.auditHost("reload", policy.Applied, by, "The configuration was reloaded.")
	return a.commit(ctx, p, by)
}

func (a *agent) checkLimits(cfg *config.Config) error {
	var faults []error
	for _, t := range cfg.Tenants {
		faults = append(faults, a.tenantNamed(t.Name).CheckLimits(t.Limits))
	}
	return errors.Join(faults...)
}

// auditHost records a change that belongs to no one app.
func (a *agent) auditHost(rule string, event policy.Event, by, reason string) {
	a.host.Audit.Record(admin.Entry{Rule: rule, Event: string(event), By: by, Reason: reason})
}

// discard forgets what was made for a configuration that did not come into force.
func (a *agent) discard(oldApps map[string]*app.App, oldPools map[string]*pool.Pool, oldTenants map[string]*tenant.Tenant) {
	for id, app := range a.allApps() {
		app.Discard()
		if oldApps[id] == nil && !app.Running() {
			a.forget(id)
		}
	}
	for id, pool := range a.allPools() {
		if oldPools[id] == nil && !pool.Running() {
			a.forget(id)
		}
	}
	for name := range a.allTenants() {
		if oldTenants[name] == nil && a.tenantConfig(name) == nil {
			a.forgetTenant(name)
		}
	}
}

func (a *agent) rejectConfig(cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.configError = cause.Error()
	log.Printf("The configuration was refused, and the last good one serves:\n%v", cause)
}

func (a *agent) commit(ctx context.Context, p *proposal, by string) ([]app.Wait, error) {
	if err := a.install(ctx, p.forceReload, p.files...); err != nil {
		return nil, err
	}
	a.host.Store.Put(configRecord, p.cfg.Sources)
	a.host.Store.Sync(configRecord)
	a.mu.Lock()
	a.cfg = p.cfg
	a.mu.Unlock()
	a.host.Recorder.Configure(p.cfg.Server.Recording)

	for _, t := range p.cfg.Tenants {
		a.tenantNamed(t.Name).Configure(t)
	}
	if err := a.server.SetOperators(p.operators); err != nil {
		log.Print(err)
	}
	a.handOverAddresses(p)
	var waits []app.Wait
	for id, app := range a.allApps() {
		if change := p.changes[id]; change != nil {
			waits = append(waits, app.Commit(change, p.cfg.Server.Optimizer, by))
		} else if !a.configured(id) {
			waits = append(waits, a.retire(id, app, app.Retire()))
		}
	}
	for id, pool := range a.allPools() {
		if change := p.pools[id]; change != nil {
			err := pool.Commit(change, p.cfg.Server.Optimizer, by)
			waits = append(waits, func(context.Context) error { return err })
		} else if !a.configured(id) {
			a.retire(id, pool, pool.Retire(false)) // its holders take their time
		}
	}
	a.removeTenants(ctx, p.cfg.Tenants)
	a.metricsListener.Move(p.cfg.Server.MetricsListen, a.exporter)
	return waits, nil
}

// install costs at most one daemon-reload, however many apps change.
func (a *agent) install(ctx context.Context, forceReload bool, files ...units.File) error {
	changed, err := a.host.Units.Write(files...)
	if err == nil && (changed || forceReload) {
		err = a.host.Manager.Reload(ctx)
	}
	if err != nil {
		return fmt.Errorf("install the unit files: %w", err)
	}
	return nil
}

// await waits for all, so that one app's failure does not hide another's.
func await(ctx context.Context, waits []app.Wait) error {
	errs := make([]error, len(waits))
	var all sync.WaitGroup
	for i, wait := range waits {
		all.Go(func() { errs[i] = wait(ctx) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// needsRestart names the settings that are not in force: those that only apply at start, and an address that was not to be had.
func (a *agent) needsRestart() []string {
	notes := a.metricsListener.Warnings()
	server := a.config().Server
	if size := a.host.Audit.Size(); server.Optimizer.JournalSize != size {
		notes = append(notes, fmt.Sprintf("server.optimizer.journal_size stays %d, not %d: it needs a restart of scalwsd.", size, server.Optimizer.JournalSize))
	}
	if server.AdminListen != a.adminListen {
		notes = append(notes, fmt.Sprintf("server.admin.listen stays %s, not %s: it needs a restart of scalwsd.", a.adminListen, server.AdminListen))
	}
	return notes
}
