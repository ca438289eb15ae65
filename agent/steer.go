package agent

import (
	"context"
	"fmt"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/app"
	"github.com/scalws/scalws/agent/internal/tenant"
)

// Steer changes one app by hand, and returns once the change has taken effect.
func (a *agent) Steer(ctx context.Context, caller admin.Caller, id string, action admin.Action, workers int) (admin.Result, error) {
	if _, pool := a.member(id); pool != nil {
		return admin.Result{}, a.steerPool(pool, caller.Name, id, action, workers)
	}
	if action == admin.Exec {
		target, err := a.runningApp(id)
		if err != nil {
			return admin.Result{}, err
		}
		task, err := target.Task(caller.Name)
		return admin.Result{Task: task}, err
	}
	wait, err := a.steer(caller.Name, id, action, workers)
	if err != nil {
		return admin.Result{}, err
	}
	return admin.Result{}, wait(ctx)
}

func (a *agent) runningApp(id string) (*app.App, error) {
	cfg, err := a.findApp(id)
	if err != nil {
		return nil, err
	}
	target := a.allApps()[cfg.ID()]
	if target == nil || !target.Running() {
		return nil, fmt.Errorf("%s is down; scalwsctl reload brings it up", id)
	}
	return target, nil
}

func (a *agent) steer(by, id string, action admin.Action, workers int) (app.Wait, error) {
	a.changeMu.Lock()
	defer a.changeMu.Unlock()
	target, err := a.runningApp(id)
	if err != nil {
		return nil, err
	}
	switch action {
	case admin.Scale:
		return target.Scale(workers, by), nil
	case admin.Pause, admin.Resume:
		return target.Pause(action == admin.Pause, by), nil
	case admin.Stop:
		return target.Stop(by), nil
	case admin.Start, admin.Restart:
		if action == admin.Start && !target.Stopped() {
			return func(context.Context) error { return nil }, nil
		}
		defer target.Discard()
		change, err := a.prepareAfresh(id, target)
		if err != nil {
			return nil, err
		}
		return target.Restart(change, by), nil
	default:
		return nil, fmt.Errorf("%w: unknown action %q", admin.ErrInvalid, action)
	}
}

// prepareAfresh resolves the app's symlinks and reads its env file again, under the configuration in force.
func (a *agent) prepareAfresh(id string, target *app.App) (*app.Change, error) {
	ctx, cancel := context.WithTimeout(a.ctx, managerTimeout)
	defer cancel()
	cfg, err := a.findApp(id)
	if err != nil {
		return nil, err
	}
	account, err := tenant.FindAccount(ctx, a.tenantConfig(cfg.Tenant), a.options.User)
	if err != nil {
		return nil, err
	}
	change, err := target.Prepare(cfg, account, true)
	if err != nil {
		return nil, err
	}
	return change, a.install(ctx, false, change.Files...)
}
