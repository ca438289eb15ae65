package app

import (
	"context"
	"strconv"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/capacity"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/units"
)

// A slot's life:
//
//	starting ⇄ ready ⇄ draining → stopping → gone
//	  ↑↓      ↓  ↑        ↓
//	  failed ←┘ thawing ⇄ standby
type phase int

const (
	starting phase = iota
	ready
	draining
	standby // frozen, or about to be
	thawing
	stopping
	failed // stopped, and waiting out its back-off
)

type slot struct {
	unit, revision string
	// endpoint is the slot as the plan describes it, but for its role.
	endpoint wire.Slot

	phase phase
	since time.Time
	// admitted slots are in the rotation. One that turns unready stays admitted,
	// so that the proxy can take it back without the agent.
	admitted bool
	// resumable is set on a draining slot that was ready, and may be taken back.
	resumable bool
	// drainPlan is the first plan that leaves a draining slot out of the rotation.
	drainPlan uint64
	// outgoing slots serve until their replacement is ready.
	outgoing bool
	// spare slots are standbys, or on their way there.
	spare, frozen bool
	reclaim       func()
	// lingering is set on a failed slot whose process still runs and may hold requests.
	lingering bool
	// left is when the slot began to go. Its drain and its stop share one stop_timeout from then.
	left  time.Time
	wear  wear
	meter capacity.Meter

	launched time.Time
	process  units.State
	// oomKills in the slot's cgroup have been seen.
	oomKills uint64
	// down is set on a failed slot once its unit has stopped.
	down     bool
	failures int
	retryAt  time.Time
	detail   string

	stopRetryAt time.Time
}

func (s *slot) enter(p phase, now time.Time) {
	if p != starting && p != ready {
		s.admitted = false
		if s.phase != draining {
			s.left = now
		}
	}
	s.phase, s.since, s.lingering = p, now, false
}

// member slots count towards their revision's wanted number.
func (s *slot) member() bool {
	return !s.outgoing && !s.spare && s.phase != draining && s.phase != stopping
}

func (s *slot) inDefaultRotation() bool { return s.admitted && s.endpoint.Route == "" }

// role is empty for a slot that the proxy need not know of.
func (s *slot) role() wire.Role {
	switch {
	case s.admitted:
		return wire.Serve
	case s.phase == starting || s.phase == ready:
		return wire.Probe
	case s.phase == standby || s.phase == thawing:
		return wire.Standby
	case s.phase == draining || s.lingering:
		return wire.Drain
	default:
		return ""
	}
}

func (a *App) newSlot(revision string, number int) *slot {
	return &slot{
		unit: units.SlotName(a.cfg.Tenant, a.cfg.Name, revision, number), revision: revision,
		endpoint: wire.Slot{Name: revision + "@" + strconv.Itoa(number), Number: number},
	}
}

func (a *App) countSlots(match func(*slot) bool) int {
	n := 0
	for _, s := range a.slots {
		if match(s) {
			n++
		}
	}
	return n
}

func (a *App) readySlots(revision string) int {
	return a.countSlots(func(s *slot) bool { return s.revision == revision && s.phase == ready && !s.spare })
}

// launch starts a slot's unit. The proxy probes it from the same moment.
func (a *App) launch(s *slot, rev *runtimes.Revision, now time.Time) {
	s.process, s.down, s.launched = units.State{}, false, now
	s.oomKills = 0
	a.awaitProbe(s, now)
	if err := a.assignEndpoint(s, rev); err != nil {
		a.fail(s, now, "could not be prepared: "+err.Error())
		return
	}
	a.tracker.Run(s.unit, jobTimeout, a.host.Manager.Start, func(err error) {
		if err != nil && s.phase == starting {
			a.fail(s, time.Now(), "did not start: "+err.Error())
		}
	})
}

// awaitProbe voids what is known of the slot's last process.
func (a *App) awaitProbe(s *slot, now time.Time) {
	a.epoch++
	s.endpoint.Epoch, s.admitted, s.frozen = a.epoch, false, false
	s.endpoint.EarlierRequests, s.wear = 0, wear{respite: s.wear.respite}
	s.enter(starting, now)
}

func (a *App) assignEndpoint(s *slot, rev *runtimes.Revision) (err error) {
	e := &s.endpoint
	a.host.Ports.Release(e.Address)
	e.Network, e.ReadyPath, e.ReadyHost = rev.Runtime.Socket, rev.Runtime.ReadyPath, rev.Runtime.ReadyHost
	e.Route, e.Root = rev.Route, rev.Root()
	e.Address = a.host.SlotSocket(a.id, rev.ID, e.Number)
	port := e.Address
	if e.Network == config.TCP {
		if e.Address, err = a.host.Ports.Take(); err != nil {
			return err
		}
		port = portOf(e.Address)
	} else if err := host.CheckSocketPath(port); err != nil {
		return err
	}
	return a.writeEnv(rev.ID, strconv.Itoa(e.Number), map[string]string{"PORT": port})
}

// drain takes a slot out of the rotation. It is stopped once the proxy confirms that it is empty.
func (a *App) drain(s *slot, now time.Time) {
	a.booted(s)
	if s.spare = false; s.phase == draining {
		return
	}
	s.resumable = s.phase == ready && !s.outgoing
	// Only a process that has been in the rotation can hold requests.
	if s.admitted || s.lingering || s.phase == ready || a.active(s) > 0 {
		s.enter(draining, now)
		s.drainPlan = a.front.plan.Seq + 1
	} else {
		s.enter(stopping, now)
	}
}

// shortGrace is the time from SIGTERM to SIGKILL for a worker whose drain used up stop_timeout.
const shortGrace = time.Second

// stop calls done once the unit has stopped. Until then it may be called again and again.
func (a *App) stop(s *slot, now time.Time, done func()) {
	if a.tracker.Busy(s.unit) || !a.due(now, s.stopRetryAt) {
		return
	}
	s.cancelReclaim()
	timeout := a.cfg.Workers.StopTimeout
	grace := max(s.left.Add(timeout).Sub(now), min(shortGrace, timeout))
	job := func(ctx context.Context, unit string) error { return a.stopWithin(ctx, unit, grace) }
	a.tracker.Run(s.unit, timeout+jobTimeout, job, func(err error) {
		if err != nil {
			a.logf("%v", err)
			s.stopRetryAt = time.Now().Add(time.Second)
			return
		}
		s.process = units.State{}
		done()
	})
}

// stopWithin kills the unit after grace. Its file allows a whole stop_timeout, for stops without the agent.
func (a *App) stopWithin(ctx context.Context, unit string, grace time.Duration) error {
	stopped := make(chan error, 1)
	go func() { stopped <- a.host.Stop(ctx, unit) }()
	select {
	case err := <-stopped:
		return err
	case <-time.After(grace):
	}
	if err := a.host.Manager.Kill(ctx, unit); err != nil && ctx.Err() == nil {
		a.logf("%v", err)
	}
	return <-stopped
}
