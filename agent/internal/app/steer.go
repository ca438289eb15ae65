package app

import (
	"fmt"
	"math"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/loop"
	"github.com/scalws/scalws/policy"
)

// Steer carries out a command. redeploy prepares the app afresh, and commits that.
func (a *App) Steer(action admin.Action, workers int, by string, redeploy func() loop.Wait) loop.Wait {
	switch action {
	case admin.Scale:
		return a.loop.Command(func() (loop.Goal, error) { return a.scale(workers, by) })
	case admin.Pause, admin.Resume:
		return a.loop.Pause(action == admin.Pause, by)
	case admin.Stop:
		return a.loop.Command(func() (loop.Goal, error) { return a.stop(by), nil })
	case admin.Restart:
		return redeploy()
	case admin.Start:
		stopped := false
		if a.loop.Locked(func() { stopped = a.intent.Stopped }); stopped {
			return redeploy()
		}
		return loop.Done(nil)
	default:
		return loop.Done(fmt.Errorf("%w: unknown action %q", admin.ErrInvalid, action))
	}
}

// scale sets the target. Unless the app is paused, the policy goes on from there.
func (a *App) scale(workers int, by string) (loop.Goal, error) {
	id, serving := a.loop.ID, a.intent.Serving
	switch runtime, low, high := serving.main().Runtime, serving.lowest(), serving.ceiling(); {
	case a.halted():
		return loop.Goal{}, fmt.Errorf("%s is stopped; run scalwsctl start %s first", id, id)
	case !serving.listens():
		return loop.Goal{}, fmt.Errorf("%w: %s has no web workers; name its background workers, as in %[2]s.NAME", admin.ErrInvalid, id)
	case runtime.OneServer():
		return loop.Goal{}, fmt.Errorf("%w: %s is one server with workers of its own; change %s and reload", admin.ErrInvalid, id, runtime.OwnWorkersSetting())
	case workers < low || workers > high:
		return loop.Goal{}, fmt.Errorf("%w: %s runs %d to %d workers, not %d; change workers.min or workers.max and reload, or use scalwsctl stop",
			admin.ErrInvalid, id, low, high, workers)
	}
	if err := a.loop.CheckSchedule(&serving.Settings.Workers.Scaling, workers); err != nil {
		return loop.Goal{}, err
	}
	a.setTarget(workers, "scale", by, fmt.Sprintf("The target was set to %d by hand.", workers))
	goal := a.goal(false, func() bool {
		return a.intent.Target != workers || a.hasReady(a.intent.Serving, math.MaxInt) && a.front.Serves(a.wantedFront())
	})
	reached := goal.Reached
	goal.Reached = func() (bool, error) {
		if refusal := a.workers.OverBudget(); refusal != "" {
			return false, fmt.Errorf("%s: the target is %d, but a slot waits to start: %s", id, workers, refusal)
		}
		return reached()
	}
	return goal, nil
}

// stop closes the app's address, finishes its requests and stops its slots.
func (a *App) stop(by string) loop.Goal {
	if !a.intent.Stopped {
		a.failCommands(fmt.Errorf("%s was stopped before the change was ready", a.loop.ID))
		a.intent.Stopped = true
		a.loop.SaveDurably()
		a.loop.Audit("stop", policy.Applied, by, "The app was stopped by hand.")
	}
	return loop.Goal{Patience: a.patience(), Reached: func() (bool, error) { return !a.halted() || a.stopped(), nil }}
}
