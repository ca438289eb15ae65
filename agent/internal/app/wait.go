package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Wait blocks until a command has taken effect. Cancelling ctx ends the wait, not the command.
type Wait func(ctx context.Context) error

// A condition is tested under the lock, after each reconciliation.
type condition func() bool

// A goal says what a command waits for, and so which failures end its wait.
type goal int

const (
	toDeploy goal = iota // any failure
	toSteer              // any but a pending release's
	toHalt               // none: a unit that fails is stopped all the same
)

// A deployError is a failure of the pending release alone.
type deployError struct{ error }

type waiter struct {
	goal   goal
	met    condition
	result chan error
}

// command runs start under the lock, and returns a Wait for the condition that it gives.
func (a *App) command(g goal, start func() (condition, error)) Wait {
	w := &waiter{goal: g, result: make(chan error, 1)}
	var patience time.Duration
	a.do(func() {
		var err error
		if w.met, err = start(); err != nil {
			w.result <- err
			return
		}
		a.waiters = append(a.waiters, w)
		// The proxy, the drain and the stop may each take a stop_timeout.
		patience = a.cfg.Workers.StartTimeout + 3*a.cfg.Workers.StopTimeout + 2*jobTimeout
	})
	return func(ctx context.Context) error {
		select {
		case err := <-w.result:
			return a.host.WithLog(ctx, a.id, err)
		case <-time.After(max(patience, jobTimeout)):
			return fmt.Errorf("%s: the change is still not complete after %v; see scalwsctl status %s", a.id, patience, a.id)
		case <-ctx.Done():
			return ctx.Err()
		case <-a.ctx.Done():
			// An app is also closed when it has been removed, which is a success.
			if len(w.result) > 0 {
				return <-w.result
			}
			return fmt.Errorf("%s: scalwsd stopped before the change was complete; the next one carries it on", a.id)
		}
	}
}

func (a *App) settle() {
	if a.front.changing && a.serves() {
		a.front.changing = false
	}
	a.waiters = slices.DeleteFunc(a.waiters, func(w *waiter) bool {
		met := w.met()
		if met {
			w.result <- nil
		}
		return met
	})
}

func (a *App) failWaiters(err error) {
	_, ofDeploy := errors.AsType[deployError](err)
	a.waiters = slices.DeleteFunc(a.waiters, func(w *waiter) bool {
		concerned := w.goal == toDeploy || w.goal == toSteer && !ofDeploy
		if concerned {
			w.result <- err
		}
		return concerned
	})
	a.front.changing = false
}
