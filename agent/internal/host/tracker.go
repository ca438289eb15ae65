package host

import (
	"context"
	"time"

	"github.com/scalws/scalws/units"
)

const (
	queryTimeout = 30 * time.Second
	queryRetry   = time.Second
)

// A Tracker runs jobs and queries on units in the background, so that its owner
// never waits for systemd, and delivers no state older than the unit's last job.
// Its methods are called, and its callbacks run, under the owner's lock.
type Tracker struct {
	ctx      context.Context
	manager  *units.Manager
	locked   func(func())
	observed func(unit string, state units.State)

	busy map[string]bool
	// queries holds the units being asked about: true if the answer is already out of date.
	queries map[string]bool
}

// NewTracker takes a function that runs another under the owner's lock.
func NewTracker(ctx context.Context, manager *units.Manager, locked func(func()), observed func(string, units.State)) *Tracker {
	return &Tracker{ctx: ctx, manager: manager, locked: locked, observed: observed, busy: map[string]bool{}, queries: map[string]bool{}}
}

// Busy reports whether a job is running on the unit.
func (t *Tracker) Busy(unit string) bool { return t.busy[unit] }

// Run starts a job on a unit that is not busy, and observes the unit after done.
func (t *Tracker) Run(unit string, timeout time.Duration, job func(context.Context, string) error, done func(error)) {
	t.busy[unit] = true
	go func() {
		ctx, cancel := context.WithTimeout(t.ctx, timeout)
		defer cancel()
		err := job(ctx, unit)
		t.locked(func() {
			delete(t.busy, unit)
			done(err)
			t.Observe(unit)
		})
	}()
}

// Observe asks for a unit's state.
func (t *Tracker) Observe(unit string) {
	_, asking := t.queries[unit]
	if !asking && t.busy[unit] {
		return
	}
	t.queries[unit] = asking
	if !asking {
		go t.query(unit)
	}
}

func (t *Tracker) query(unit string) {
	ctx, cancel := context.WithTimeout(t.ctx, queryTimeout)
	defer cancel()
	state, err := t.manager.State(ctx, unit)
	if err != nil {
		select {
		case <-t.ctx.Done():
			return
		case <-time.After(queryRetry):
		}
	}
	t.locked(func() {
		stale := t.queries[unit]
		delete(t.queries, unit)
		switch {
		case t.busy[unit]:
		case stale || err != nil:
			t.Observe(unit)
		default:
			t.observed(unit, state)
		}
	})
}
