package app

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/link"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// frontRetry is the pause after the socket or the proxy fails to start.
const frontRetry = 2 * time.Second

// front is the app's socket and proxy.
type front struct {
	socket, proxy frontUnit
	retryAt       time.Time
	// failure says why the socket or proxy did not start, and planError why the plan is not on disk.
	failure, planError string
	// outdated is set while the proxy runs a replaced binary, or as a former user.
	outdated bool

	control    *link.Listener
	controlUID int
	conn       *link.Conn
	plan       wire.Plan
	report     wire.Report
	slots      map[string]wire.SlotReport

	// changing is set from a commit until it serves, and retiring from Retire on.
	changing, retiring bool
	deployedBy         string
	// reserved revisions keep their files, because a prepared change may use them.
	reserved release

	// vacated is closed once the socket and proxy are down. after are other apps' leases on the address.
	vacated chan struct{}
	after   []Lease
}

type frontUnit struct {
	name  string
	known bool
	state units.State
}

func newFront(tenant, app string) front {
	return front{socket: frontUnit{name: units.ProxySocket(tenant, app)}, proxy: frontUnit{name: units.ProxyService(tenant, app)}}
}

func (a *App) observeFront() {
	for _, u := range []*frontUnit{&a.front.socket, &a.front.proxy} {
		u.known = false
		a.tracker.Observe(u.name)
	}
}

func (a *App) observedFront(unit string, state units.State) bool {
	for _, u := range []*frontUnit{&a.front.socket, &a.front.proxy} {
		if u.name == unit {
			u.known, u.state = true, state
			return true
		}
	}
	return false
}

// frontSettled reports whether both states are known, and no job is about to change them.
func (a *App) frontSettled() bool {
	f := &a.front
	return f.socket.known && f.proxy.known && !a.tracker.Busy(f.socket.name) && !a.tracker.Busy(f.proxy.name)
}

func (f *front) lastSeenDown() bool { return f.socket.state.Down() && f.proxy.state.Down() }

func (a *App) frontDown() bool { return a.frontSettled() && a.front.lastSeenDown() }

// frontServes reports whether the proxy listens where it should, with the latest plan, or need not.
func (a *App) frontServes() bool {
	f := &a.front
	return a.frontSettled() && f.socket.state.Running() && a.intent.Bound == socketOf(a.cfg) &&
		(f.conn != nil && f.report.Plan == f.plan.Seq || f.conn == nil && !a.needsProxy())
}

func (a *App) reconcileFront(now time.Time) {
	f, manager := &a.front, a.host.Manager
	if a.frontDown() {
		f.endLease()
	}
	if !a.frontSettled() || !a.due(now, f.retryAt) {
		return
	}
	// With no record of the address, a running socket is taken to have the right one.
	if a.intent.Bound == (units.Socket{}) && a.running {
		a.intent.Bound = socketOf(a.cfg)
		a.save()
	}
	moved := a.intent.Bound != socketOf(a.cfg)
	switch {
	case (a.halted() || moved) && !a.frontDown():
		a.closeFront()
	case a.halted():
	case f.socket.state.Down() && slices.ContainsFunc(f.after, Lease.held):
		a.due(now, now.Add(leaseRecheck))
	case f.socket.state.Down():
		a.intent.Bound = socketOf(a.cfg)
		a.save()
		a.publish()
		a.runFront(&f.socket, manager.Start)
	case f.proxy.state.Down() && !a.needsProxy():
		f.outdated = false
	case f.proxy.state.Down():
		a.publish()
		a.runFront(&f.proxy, manager.Start)
	case f.outdated:
		f.outdated = false
		a.runFront(&f.proxy, manager.Restart)
	}
}

func (a *App) closeFront() {
	manager, proxy, bound := a.host.Manager, a.front.proxy.name, a.intent.Bound.Listen
	moved := a.running && bound != a.cfg.Listen
	// The proxy requires its socket, so systemd stops it first.
	a.runFront(&a.front.socket, func(ctx context.Context, socket string) error {
		if err := manager.Stop(ctx, socket); err != nil {
			return err
		}
		if moved {
			removeSocketFile(bound)
		}
		return manager.Stop(ctx, proxy)
	})
}

func (a *App) runFront(u *frontUnit, job func(context.Context, string) error) {
	started := time.Now()
	a.tracker.Run(u.name, a.cfg.Workers.StopTimeout+jobTimeout, job, func(err error) {
		a.observeFront()
		if err == nil {
			a.front.failure = ""
			return
		}
		failure := fmt.Sprintf("Nothing answers on %s: %v. See journalctl -u %s.", a.cfg.Listen, err, u.name)
		if a.front.failure == "" {
			a.audit("listen", policy.Failed, "", failure)
		}
		a.front.failure, a.front.retryAt = failure, time.Now().Add(frontRetry)
		a.failWaiters(&host.UnitError{Err: fmt.Errorf("%s: %s", a.id, failure), Unit: u.name, Since: started})
	})
}
