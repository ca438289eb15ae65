package app

import (
	"cmp"
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

const (
	// loopAfter failures in a row are a crash loop. A slot that stays ready for
	// stableAfter has left it.
	loopAfter   = 3
	stableAfter = 10 * time.Second
	// maxBackoff is below the default queue timeout, so a request that waits for a mended app is served.
	maxBackoff = 16 * time.Second
	// portRecheck is how often a port that another process holds is looked at again.
	portRecheck = 250 * time.Millisecond
)

// backoff is 0, 0.5 s, 1 s, 2 s and so on.
func backoff(failures int) time.Duration {
	if failures <= 1 {
		return 0
	}
	return min(500*time.Millisecond<<min(failures-2, 10), maxBackoff)
}

func (a *App) observeAll() {
	a.observeFront()
	for _, s := range a.slots {
		a.tracker.Observe(s.unit)
	}
}

// observed takes a unit's state from systemd.
func (a *App) observed(unit string, state units.State) {
	if !a.engaged() || a.observedFront(unit, state) {
		return
	}
	now := time.Now()
	for _, s := range a.slots {
		if s.unit == unit {
			a.observedSlot(s, state, now)
			return
		}
	}
	if !state.Down() && !state.Job {
		a.adoptSlot(unit, wire.Slot{}, state, now) // started by hand
	}
}

func (a *App) observedSlot(s *slot, state units.State, now time.Time) {
	was := s.process
	s.process = state
	if state.ControlGroup != "" {
		a.tenant.Locate(host.CgroupDir(state))
		a.host.Boots.Locate(s.unit, host.CgroupDir(state))
	}
	replaced := was.PID != 0 && state.PID != 0 && state.PID != was.PID
	switch {
	case s.phase == stopping:
	case s.phase == failed:
		s.down = s.down && state.Down()
	case state.Running() && !replaced:
	case s.phase == draining:
		s.resumable, s.spare = false, false
	case state.Sub == "auto-restart" || state.Active == "failed":
		a.fail(s, now, a.exitCause(s))
	case state.Down() && !state.Job:
		a.audit("repair", policy.Applied, "", s.unit+" was stopped by hand, and is started again. To run fewer workers, use scalwsctl scale or stop.")
		s.enter(failed, now)
		s.retryAt, s.down, s.detail = now, true, "was stopped by hand"
	case replaced && state.Restarts > was.Restarts:
		a.fail(s, now, "exited, and systemd restarted it")
	default:
		// On its way down, or restarted by hand: no request may go to it on the old evidence.
		if s.phase != starting || s.admitted {
			a.awaitProbe(s, now)
		}
	}
}

// fail stops a slot, to start it again after a back-off. systemd would restart
// it too, which is what serves while no agent runs, but before version 254 it cannot back off.
func (a *App) fail(s *slot, now time.Time, cause string) {
	a.booted(s)
	neverReady := s.phase == starting && !s.admitted
	if neverReady && s.process.Restarts == 0 && !s.process.Running() && s.process.Active != "" {
		cause += " before it was ready"
	}
	// A worker that turned unready, or that systemd has restarted, may be in the middle of requests.
	lingering := s.admitted && s.process.Running()
	s.failures++
	s.cancelReclaim()
	s.enter(failed, now)
	s.lingering, s.drainPlan = lingering, a.front.plan.Seq+1
	s.detail, s.retryAt = cause, now.Add(backoff(s.failures))
	cause = s.unit + " " + cause

	switch {
	case a.intent.Serving.find(s.revision) != nil:
		if s.failures < loopAfter {
			a.audit("crash", policy.Failed, "", cause+"; it is started again.")
		} else if s.failures == loopAfter {
			a.audit("crash", policy.Failed, "", fmt.Sprintf("%s. After %d failures in a row this is a crash loop: starts go on, up to %v apart.", cause, loopAfter, maxBackoff))
		}
		// A deploy that is under way may well be the cure.
		if neverReady && !s.spare && a.intent.Pending == nil && !a.halted() {
			a.failWaiters(&host.UnitError{Err: fmt.Errorf("%s: %s", a.id, cause), Unit: s.unit, Since: s.launched})
		}
	case a.intent.Pending.find(s.revision) != nil:
		a.failWaiters(&host.UnitError{Err: a.abandon(cause), Unit: s.unit, Since: s.launched})
	}
}

// advance moves a slot on by what the proxy says of it, and by its deadlines.
func (a *App) advance(s *slot, now time.Time) {
	report, known := a.slotReport(s)
	if known {
		s.countRequests(a.front.report.Incarnation, report.Requests)
	}
	switch s.phase {
	case starting:
		a.advanceStarting(s, report, now)
	case ready:
		if known && report.Health != wire.Healthy {
			s.enter(starting, now)
			a.advanceStarting(s, report, now)
		} else if s.failures > 0 && a.due(now, s.since.Add(stableAfter)) {
			if s.failures >= loopAfter {
				a.audit("crash", policy.Outcome, "", fmt.Sprintf("%s has been ready for %v, so its crash loop is over.", s.unit, stableAfter))
			}
			s.failures = 0
		}
	case failed:
		a.advanceFailed(s, now)
	case draining, standby, thawing, stopping:
	}
}

func (a *App) advanceStarting(s *slot, report wire.SlotReport, now time.Time) {
	s.detail = cmp.Or(report.Detail, s.detail)
	switch {
	case report.Health == wire.Hung:
		if !s.outgoing {
			a.audit("hung", policy.Failed, "", fmt.Sprintf("%s no longer answers (%s), and is replaced.", s.unit, report.Detail))
		}
		s.outgoing = !s.spare
		a.drain(s, now)
		return
	case report.Health != wire.Healthy || !s.process.Running() || a.tracker.Busy(s.unit):
	case s.endpoint.Network == config.TCP && !holdsPort(s):
		s.detail = "another process holds its port, " + portOf(s.endpoint.Address)
		a.due(now, now.Add(portRecheck))
	default:
		s.enter(ready, now)
		s.detail = ""
		s.meter.Read(a.host.Machine, host.CgroupDir(s.process))
		if s.spare {
			s.failures = 0 // it will not stay ready long enough to clear them
			a.standbys.bootBytes = workingSet(s)
		}
		a.booted(s)
		return
	}
	// Without a proxy nobody probes, and that is no fault of the worker's.
	if a.front.conn == nil && s.admitted {
		return
	}
	if timeout := a.cfg.Workers.StartTimeout; a.due(now, s.since.Add(timeout)) && !a.tracker.Busy(s.unit) {
		a.fail(s, now, fmt.Sprintf("was not ready within its start_timeout of %v: %s", timeout, a.whyUnready(s)))
	}
}

func (a *App) advanceFailed(s *slot, now time.Time) {
	rev := a.current().find(s.revision)
	switch {
	case a.tracker.Busy(s.unit) || rev == nil || a.halted():
	case s.lingering && !a.drainOver(s, now):
	case !s.down:
		s.lingering = false
		a.stop(s, now, func() { s.down = true })
	case !s.outgoing && a.due(now, s.retryAt) && a.mayBoot(s):
		a.launch(s, rev, now)
	}
}
