package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/internal/capacity"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

const (
	jobTimeout = time.Minute
	retryPause = time.Second
)

// A session is the unit behind a place. An identity has one at a time, so its directory has one user.
type session struct {
	Revision string `json:"revision"`
	Endpoint string `json:"endpoint"`
	Ready    bool   `json:"ready,omitempty"`
	Ending   bool   `json:"ending,omitempty"`

	identity, unit string
	launched       time.Time
	process        units.State
	// frozen is set once a freeze has ended, and cleared as a thaw begins.
	frozen bool
	// unheard is set if it was taken for ready without having listened.
	unheard bool
	retryAt time.Time
	// interrupt ends what goes on in the background: the wait for readiness, or a reclaim.
	interrupt func()
	stopped   []chan struct{}
}

func (s *session) calm() {
	if s.interrupt != nil {
		s.interrupt()
		s.interrupt = nil
	}
}

// reconcileSessions returns the jobs that bring the units into line with the ledger.
func (p *Pool) reconcileSessions(now time.Time) (jobs []func()) {
	// A session starts or thaws only when the one that made room for it is frozen or gone.
	room := max(p.intent.Ceiling, p.intent.census().active)
	starting := map[string]bool{}
	for identity, s := range p.intent.Sessions {
		if !s.frozen {
			room--
		}
		if !s.Ready && s.process.PID == 0 {
			starting[units.SessionEnvFile(identity)] = true
		}
		if p.intent.Places[identity] == nil && !s.Ending {
			s.Ending, p.unsaved = true, true
		}
	}
	for identity, s := range p.intent.Sessions {
		place := p.intent.Places[identity]
		switch {
		case p.tracker.Busy(s.unit) || !p.alarm.Due(now, s.retryAt):
		case s.Ending:
			jobs = append(jobs, func() { p.stop(s) })
		case !s.Ready && s.interrupt == nil && s.process.Running():
			jobs = append(jobs, func() { p.awaitReady(s) })
		case place.Suspended && !s.frozen && s.Ready:
			jobs = append(jobs, func() { p.freeze(s) })
		case !place.Suspended && s.frozen && room > 0:
			room--
			jobs = append(jobs, func() { p.thaw(s) })
		}
	}
	waits := false
	for identity, place := range p.intent.Places {
		switch {
		case p.intent.Sessions[identity] != nil:
		case !place.Held || p.stage != running: // nobody waits for it any more
			delete(p.intent.Places, identity)
			p.unsaved = true
		case room <= 0 || starting[units.SessionEnvFile(identity)] || waits:
		case !p.mayBoot(identity):
			waits = true
		default:
			room--
			starting[units.SessionEnvFile(identity)] = true
			jobs = append(jobs, p.launch(identity, now))
		}
	}
	if !waits {
		p.host.Boots.Withdraw(p.owner())
	}
	return jobs
}

func (p *Pool) owner() capacity.Owner { return capacity.Owner{Tenant: p.cfg.Tenant, ID: p.id} }

// mayBoot asks for a turn. A caller waits for each session, as for an app that wakes.
func (p *Pool) mayBoot(identity string) bool {
	unit := units.SessionName(p.cfg.Tenant, p.cfg.Name, p.intent.Revision.ID, identity)
	return p.host.Boots.Admit(p.owner(), unit, capacity.Waking, func() { p.do(func() {}) })
}

func (p *Pool) freeze(s *session) {
	process := s.process
	job := func(ctx context.Context, unit string) error { return p.host.Freeze(ctx, unit, process) }
	p.run(s, jobTimeout, job, func() {
		s.frozen, s.interrupt = true, host.Reclaim(p.ctx, process)
	})
}

func (p *Pool) thaw(s *session) {
	s.calm()
	s.frozen = false
	p.tracker.Run(s.unit, jobTimeout, p.host.Thaw, func(err error) {
		if s.frozen, s.retryAt = err != nil, (time.Time{}); err != nil {
			p.retry(s, err)
		}
	})
}

func (p *Pool) stop(s *session) {
	s.calm()
	p.run(s, p.cfg.Sessions.StopTimeout+jobTimeout, p.host.Stop, func() {
		p.forget(s)
		for _, done := range s.stopped {
			close(done)
		}
	})
}

func (p *Pool) run(s *session, timeout time.Duration, job func(context.Context, string) error, done func()) {
	p.tracker.Run(s.unit, timeout, job, func(err error) {
		if err != nil {
			p.retry(s, err)
		} else {
			s.retryAt = time.Time{}
			done()
		}
	})
}

func (p *Pool) retry(s *session, err error) {
	p.logf("%v", err)
	s.retryAt = time.Now().Add(retryPause)
}

// observed takes a unit's state from systemd.
func (p *Pool) observed(unit string, state units.State) {
	ref, _ := units.ParseName(unit)
	s := p.intent.Sessions[units.Identity(ref.Instance)]
	switch {
	case s == nil && state.Running():
		p.adoptSession(unit, state)
	case s == nil || s.unit != unit || s.Ending:
	case state.Down() && !state.Job:
		p.lose(s, state.Exit())
	default:
		p.see(s, state)
	}
}

func (p *Pool) see(s *session, state units.State) {
	if state.PID != s.process.PID && state.ControlGroup != "" {
		p.tenant.Locate(host.CgroupDir(state))
		p.host.Boots.Locate(s.unit, host.CgroupDir(state))
		s.frozen = host.Frozen(state)
	}
	s.process = state
}

// lose frees the place of a session that died, or never became ready.
func (p *Pool) lose(s *session, cause string) {
	s.Ending, s.retryAt, p.unsaved = true, time.Time{}, true
	p.logf("%s %s", s.unit, cause)
	p.audit("crash", policy.Failed, p.intent.Ceiling, "", "A session ended by itself or did not start, and its place is free. journalctl -u scalwsd has its name and the cause.")
	// An acquire that came just too late for the old session gets a new one.
	if s.Ready && p.claimed(s.identity) {
		return
	}
	delete(p.intent.Places, s.identity)
	p.refuseClaims(s.identity, &host.UnitError{Err: fmt.Errorf("%s: %s %s", p.id, s.unit, cause), Unit: s.unit, Since: s.launched})
}
