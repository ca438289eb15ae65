package app

import (
	"context"
	"fmt"
	"slices"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/policy"
)

// Running reports whether the app is configured and has not been retired.
func (a *App) Running() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.running
}

// Stopped reports whether the app was stopped by hand.
func (a *App) Stopped() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.intent.Stopped
}

// Scale sets the target. Unless the app is paused, the policy goes on from there.
func (a *App) Scale(workers int, by string) Wait {
	var overBudget string
	wait := a.command(toSteer, func() (condition, error) {
		low, high := a.floor(), a.ceiling()
		if a.maySleep() {
			low = 0
		}
		switch {
		case a.intent.Stopped:
			return nil, fmt.Errorf("%s is stopped; run scalwsctl start %s first", a.id, a.id)
		case a.cfg.Runtime.OneServer():
			return nil, fmt.Errorf("%w: %s is one server with workers of its own; change %s and reload",
				admin.ErrInvalid, a.id, a.cfg.Runtime.OwnWorkersSetting())
		case workers < low || workers > high:
			return nil, fmt.Errorf("%w: %s runs %d to %d workers, not %d; change workers.min or workers.max and reload, or use scalwsctl stop",
				admin.ErrInvalid, a.id, low, high, workers)
		}
		a.setTarget(workers, "scale", by, fmt.Sprintf("The target was set to %d by hand.", workers))
		a.save()
		return func() bool {
			overBudget = a.overBudget
			return overBudget != "" || a.intent.Target != workers || a.halted() || a.complete(a.intent.Serving) && a.frontServes()
		}, nil
	})
	return func(ctx context.Context) error {
		if err := wait(ctx); err != nil || overBudget == "" {
			return err
		}
		return fmt.Errorf("%s: the target is %d, but a slot waits to start: %s", a.id, workers, overBudget)
	}
}

// Pause suspends the policy's decisions, or resumes them.
func (a *App) Pause(paused bool, by string) Wait {
	return a.command(toSteer, func() (condition, error) {
		if paused != a.intent.Paused {
			a.intent.Paused = paused
			a.save()
			rule, reason := host.PauseWords(paused)
			a.audit(rule, policy.Applied, by, reason)
		}
		return func() bool { return true }, nil
	})
}

// Stop closes the app's address, finishes its requests and stops its slots.
func (a *App) Stop(by string) Wait {
	return a.command(toHalt, func() (condition, error) {
		if !a.intent.Stopped {
			a.failWaiters(fmt.Errorf("%s was stopped before the change was ready", a.id))
			a.intent.Stopped = true
			a.save()
			a.audit("stop", policy.Applied, by, "The app was stopped by hand.")
		}
		return func() bool { return !a.halted() || a.stopped() }, nil
	})
}

// Restart deploys a change that was prepared afresh, and starts a stopped app.
// It waits for the old slots to drain, after which only new code answers.
func (a *App) Restart(c *Change, by string) Wait {
	return a.command(toDeploy, func() (condition, error) {
		if a.intent.Stopped {
			// Nothing serves, so there is nothing to fall back on.
			a.intent.Stopped, a.intent.Serving, a.intent.Pending = false, c.release, nil
			a.intent.Target = max(a.intent.Target, a.floor())
			a.audit("start", policy.Applied, by, "The app was started by hand.")
		}
		if err := a.commit(c, a.optimizer, by); err != nil {
			return nil, err
		}
		return func() bool {
			return a.serves() && !slices.ContainsFunc(a.slots, func(s *slot) bool { return s.phase == draining && a.current().find(s.revision) == nil })
		}, nil
	})
}
