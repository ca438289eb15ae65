package app

import (
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"slices"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/custom"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// A Change is a configuration made ready for one app. Making it alters no unit,
// so that a reload can give up if any app's fails. It is committed or discarded.
type Change struct {
	// Files must be installed and loaded before Commit.
	Files []units.File
	// After must all end before the app opens its address.
	After []Lease

	cfg        *config.App
	account    tenant.Account
	release    release
	generation int
}

// Prepare keeps the revisions whose runtime is unchanged, unless afresh is set.
func (a *App) Prepare(cfg *config.App, account tenant.Account, afresh bool) (*Change, error) {
	a.mu.Lock()
	current, generation := a.current(), a.intent.Generation
	known := a.intent.Pending.with(a.intent.Serving)
	a.front.reserved = known
	a.mu.Unlock()
	if afresh {
		known = nil
	}
	r, generation, err := newRelease(cfg, account, known, generation)
	if err != nil {
		return nil, err
	}
	// What serves now needs its files too, after a reboot or should the new release fail.
	files, err := render(a.host.Layout, cfg, account.Name, r.with(current))
	if err != nil {
		return nil, err
	}
	return &Change{Files: files, cfg: cfg, account: account, release: r, generation: generation}, nil
}

// Discard gives up the change that was last prepared.
func (a *App) Discard() { a.do(func() { a.front.reserved = nil }) }

// Commit puts a change in force. The Wait ends once it serves, or fails with the cause.
func (a *App) Commit(c *Change, optimizer config.Optimizer, by string) Wait {
	return a.command(toDeploy, func() (condition, error) {
		a.front.after = c.After
		if err := a.commit(c, optimizer, by); err != nil {
			return nil, err
		}
		return a.applied, nil
	})
}

// applied waits for nothing that the change did not cause, such as an old crash loop.
func (a *App) applied() bool { return !a.front.changing || a.serves() }

func (a *App) commit(c *Change, optimizer config.Optimizer, by string) error {
	before := a.cfg
	wasRunning := a.running
	for _, rev := range a.front.reserved {
		a.installed[rev.ID] = true
	}
	a.front.reserved = nil
	a.cfg, a.account, a.optimizer = c.cfg, c.account, optimizer
	if err := a.openControl(); err != nil {
		return fmt.Errorf("%s: %w", a.id, err)
	}
	for _, rev := range c.release.with(a.current()) {
		a.installed[rev.ID] = true
		if err := a.writeFiles(rev); err != nil {
			return fmt.Errorf("%s: %w", a.id, err)
		}
	}
	a.running, a.front.retiring = true, false
	a.standbys.absence = 0 // the limit may have been raised
	a.intent.Generation = c.generation
	if wasRunning && !custom.Same(before.Workers.Scaling.Policy, c.cfg.Workers.Scaling.Policy) {
		a.intent.Engine = a.intent.Engine.ForNewPolicy()
	}
	deploys := a.deploy(c.release, by)
	a.keepInBounds(by)
	a.save()
	a.front.changing = a.front.changing || deploys || !wasRunning || socketOf(before) != socketOf(c.cfg)
	if !wasRunning {
		a.observeAll()
	}
	return nil
}

// deploy reports whether r is new.
func (a *App) deploy(r release, by string) bool {
	if r.equal(a.intent.Pending) {
		a.intent.Pending = r // a route's count may differ
		return true
	}
	if a.intent.Pending != nil {
		a.failWaiters(deployError{fmt.Errorf("%s: a later change replaced this one before it was ready", a.id)})
	}
	a.intent.Pending, a.deployError, a.front.deployedBy = nil, "", by
	switch {
	case r.equal(a.intent.Serving):
		a.intent.Serving = r
		return false
	case a.intent.Serving == nil:
		a.intent.Serving = r
		// With no record, the workers found running are the best evidence of the target.
		a.intent.Target = min(max(a.countSlots((*slot).inDefaultRotation), a.floor()), a.ceiling())
	default:
		a.intent.Pending = r
	}
	return true
}

func (a *App) keepInBounds(by string) {
	low, high := a.floor(), a.ceiling()
	if a.maySleep() {
		low = 0
	}
	if bounded := min(max(a.intent.Target, low), high); bounded != a.intent.Target {
		a.setTarget(bounded, "bounds", by, fmt.Sprintf("The target of %d lay outside the new bounds of %d to %d workers.", a.intent.Target, low, high))
	}
}

// pendingTarget is how many workers the pending release starts with.
func (a *App) pendingTarget() int {
	if a.cfg.Workers.KeepOnReload || a.intent.Pending[0].ID == a.intent.Serving[0].ID {
		return max(a.intent.Target, a.floor()) // a sleeping app wakes, to try the release
	}
	return a.floor()
}

// cutOver moves all traffic at once, so that old and new code never share the rotation.
func (a *App) cutOver() {
	pending := a.intent.Pending
	if pending == nil || !a.running || !a.intent.Stopped && !a.complete(pending) {
		return
	}
	reason := fmt.Sprintf("Revision %s replaced %s.", pending, a.intent.Serving)
	if a.pendingTarget() < a.intent.Target {
		reason += " A new revision starts at workers.min; on_reload: keep starts it at today's target."
	}
	a.setTarget(a.pendingTarget(), "deploy", a.front.deployedBy, reason)
	a.intent.Serving, a.intent.Pending = pending, nil
	a.save()
}

// complete reports whether each revision has all the ready slots that it wants.
func (a *App) complete(r release) bool { return a.hasReady(r, math.MaxInt) }

// hasReady is complete, content with so many slots a revision.
func (a *App) hasReady(r release, enough int) bool {
	for _, rev := range r {
		if a.readySlots(rev.ID) < min(a.wanted(rev.ID), enough) {
			return false
		}
	}
	return true
}

// serves reports whether requests now reach the configured release, and it alone.
func (a *App) serves() bool {
	if a.halted() {
		return true
	}
	return a.intent.Pending == nil && a.hasReady(a.intent.Serving, a.floor()) && a.frontServes() &&
		!slices.ContainsFunc(a.slots, func(s *slot) bool { return s.admitted && a.intent.Serving.find(s.revision) == nil })
}

// abandon gives up the pending release. The old one has served all along.
func (a *App) abandon(cause string) error {
	a.deployError = fmt.Sprintf("Revision %s failed: %s. Revision %s serves on.", a.intent.Pending, cause, a.intent.Serving)
	a.audit("deploy", policy.Failed, a.front.deployedBy, a.deployError)
	a.intent.Pending = nil
	a.save()
	return deployError{fmt.Errorf("%s: %s", a.id, a.deployError)}
}

// Retire drains and stops every unit of the app, and keeps its intent.
func (a *App) Retire() Wait {
	return a.command(toHalt, func() (condition, error) {
		if a.running {
			a.failWaiters(fmt.Errorf("%s was taken down before the change was ready", a.id))
		}
		a.running, a.front.retiring = false, true
		a.observeAll()
		return func() bool { return a.running || a.stopped() }, nil
	})
}

// Remove deletes the files of a retired app, and with forget its intent too.
// It reports false if the app has been put back meanwhile.
func (a *App) Remove(forget bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	// Not stopped(), which is false whenever systemd is being asked again.
	if a.running || len(a.slots) > 0 || !a.front.lastSeenDown() {
		return false
	}
	a.closeControl()
	a.front.endLease()
	a.removeUnusedRevisions()
	err := errors.Join(a.host.Units.Remove(a.front.socket.name, a.front.proxy.name), os.RemoveAll(a.host.ControlDir(a.id)))
	if err != nil {
		a.logf("remove: %v", err)
	}
	a.host.RemoveEmptyDirs(a.id)
	if forget {
		a.host.Store.Delete(a.record())
	}
	return true
}

func (a *App) logf(format string, args ...any) { log.Print(a.id, ": ", fmt.Sprintf(format, args...)) }
