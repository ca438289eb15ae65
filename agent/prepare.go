package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/app"
	"github.com/scalws/scalws/agent/internal/pool"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/units"
)

// A proposal is a whole configuration made ready, with nothing yet changed.
type proposal struct {
	cfg       *config.Config
	files     []units.File
	changes   map[string]*app.Change
	pools     map[string]*pool.Change
	operators []admin.Operator
	// forceReload asks for a daemon-reload even if no file changes.
	forceReload bool
}

// prepare returns all faults together, and beside them a proposal for the apps that have none.
func (a *agent) prepare(ctx context.Context, cfg *config.Config) (*proposal, error) {
	p := &proposal{cfg: cfg, changes: map[string]*app.Change{}, pools: map[string]*pool.Change{}}
	var err error
	p.operators, err = a.findOperators(cfg)
	faults := []error{err}
	for _, t := range cfg.Tenants {
		slice, sliceErr := tenant.SliceFile(t)
		account, err := tenant.FindAccount(ctx, t, a.options.User)
		if err = errors.Join(sliceErr, err); err != nil {
			faults = append(faults, err)
			continue
		}
		p.files = append(p.files, slice)
		for _, appConfig := range t.Apps {
			faults = append(faults, a.prepareApp(p, appConfig, account))
		}
		for _, poolConfig := range t.Pools {
			faults = append(faults, a.preparePool(p, poolConfig, account))
		}
	}
	return p, errors.Join(faults...)
}

func (a *agent) prepareApp(p *proposal, cfg *config.App, account tenant.Account) error {
	if _, pool := a.member(cfg.ID()); pool != nil {
		return changedKind(cfg.ID())
	}
	if err := account.CheckListen(cfg.Listen); err != nil {
		return fmt.Errorf("%s: %w", cfg.ID(), err)
	}
	change, err := a.appNamed(cfg.ID()).Prepare(cfg, account, false)
	if err == nil {
		p.changes[cfg.ID()], p.files = change, append(p.files, change.Files...)
	}
	return err
}

func (a *agent) preparePool(p *proposal, cfg *config.Pool, account tenant.Account) error {
	if app, _ := a.member(cfg.ID()); app != nil {
		return changedKind(cfg.ID())
	}
	change, err := a.poolNamed(cfg.ID()).Prepare(cfg, account, false)
	if err == nil {
		p.pools[cfg.ID()], p.files = change, append(p.files, change.File)
	}
	return err
}

// changedKind keeps an app and a pool off each other's units, which have the same names.
func changedKind(id string) error {
	return fmt.Errorf("%s cannot turn from an app into a pool, or back, in one step; remove it, reload, and add it again once it has stopped", id)
}
