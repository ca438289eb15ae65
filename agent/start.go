package agent

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/app"
	"github.com/scalws/scalws/agent/internal/pool"
	"github.com/scalws/scalws/agent/internal/state"
	"github.com/scalws/scalws/units"
)

const (
	configRecord = "config"
	// managerTimeout is how long a change waits for a manager that is away.
	managerTimeout = time.Minute
)

// firstConfig falls back on the last good one, so that one typo cannot ground every tenant at boot.
func (a *agent) firstConfig() (*config.Config, error) {
	cfg, err := config.Load(a.options.ConfigPath)
	if err == nil {
		return cfg, nil
	}
	return a.lastGoodConfig(err)
}

func (a *agent) lastGoodConfig(cause error) (*config.Config, error) {
	sources, ok := state.Load[[]config.Source](a.host.Store, configRecord)
	if !ok {
		return nil, cause
	}
	cfg, err := config.Parse(sources)
	if err != nil {
		return nil, fmt.Errorf("%w\nThe last good configuration is of no use either:\n%w", cause, err)
	}
	a.rejectConfig(cause)
	return cfg, nil
}

// start adopts what runs, and applies the configuration without waiting for workers.
func (a *agent) start(cfg *config.Config) error {
	ctx, cancel := context.WithTimeout(a.ctx, managerTimeout)
	defer cancel()
	a.changeMu.Lock()
	defer a.changeMu.Unlock()
	drained, _ := state.Load[bool](a.host.Store, drainRecord)
	a.host.Drained.Store(drained)
	// Watching first, so that no change falls between the listing and the watch.
	a.host.Manager.Watch(func(unit string) { go a.unitChanged(unit) })
	live, err := a.host.Manager.List(ctx)
	if err == nil {
		err = a.adopt(ctx, live)
	}
	if err != nil {
		return fmt.Errorf("adopt the running units: %w", err)
	}

	p, err := a.prepare(ctx, cfg)
	if a.configError == "" {
		err = errors.Join(err, a.checkLimits(cfg))
	}
	if err != nil && a.configError == "" {
		if cfg, err = a.lastGoodConfig(err); err != nil {
			return err
		}
		p, err = a.prepare(ctx, cfg)
	}
	if err != nil {
		// Nothing older is left to fall back on, so the apps that can run do.
		a.rejectConfig(errors.Join(errors.New(a.configError), err))
	}
	// The last agent may have ended between writing a file and loading it.
	p.forceReload = true
	waits, err := a.commit(ctx, p, "")
	go func() {
		if err := await(a.ctx, waits); err != nil && a.ctx.Err() == nil {
			log.Print(err)
		}
	}()
	if err != nil {
		return err
	}
	return a.noticeLatecomers(ctx, live)
}

// noticeLatecomers finds the slots whose start the last agent had only queued.
// They were not listed for adoption, and no app heeds a change before its commit.
func (a *agent) noticeLatecomers(ctx context.Context, adopted []string) error {
	live, err := a.host.Manager.List(ctx)
	for _, unit := range live {
		if _, found := slices.BinarySearch(adopted, unit); !found {
			a.unitChanged(unit)
		}
	}
	return err
}

// adopt makes an app or a pool of everything that an earlier agent on this state left.
// Those that the configuration no longer has are then retired like any other.
func (a *agent) adopt(ctx context.Context, live []string) error {
	owned, err := a.host.Units.Owned()
	if err != nil {
		return err
	}
	files, running := a.byApp(owned), a.byApp(live)
	for _, name := range owned {
		if ref, ok := units.ParseName(name); ok {
			a.tenantNamed(ref.Tenant)
		}
	}
	// What ran counts for more than what is configured, should a name have changed its kind.
	isPool := map[string]bool{}
	for id := range files {
		isPool[id] = false
	}
	for _, cfg := range a.cfg.Apps() {
		isPool[cfg.ID()] = false
	}
	for _, cfg := range a.cfg.Pools() {
		isPool[cfg.ID()] = true
	}
	for _, id := range a.host.Recorded(app.RecordPrefix) {
		isPool[id] = false
	}
	for _, id := range a.host.Recorded(pool.RecordPrefix) {
		isPool[id] = true
	}
	for id, isPool := range isPool {
		states := map[string]units.State{}
		for _, unit := range running[id] {
			if states[unit], err = a.host.Manager.State(ctx, unit); err != nil {
				return err
			}
		}
		if isPool {
			a.poolNamed(id).Adopt(files[id], states)
		} else {
			a.appNamed(id).Adopt(files[id], states)
		}
	}
	return nil
}

func (a *agent) byApp(names []string) map[string][]string {
	grouped := map[string][]string{}
	for _, name := range names {
		if id, ok := appOfUnit(name); ok {
			grouped[id] = append(grouped[id], name)
		}
	}
	return grouped
}

func appOfUnit(unit string) (string, bool) {
	ref, ok := units.ParseName(unit)
	return ref.Tenant + "/" + ref.App, ok && ref.App != ""
}

func (a *agent) unitChanged(unit string) {
	id, _ := appOfUnit(unit)
	if app, pool := a.member(id); app != nil {
		app.Changed(unit)
	} else if pool != nil {
		pool.Changed(unit)
	}
}
