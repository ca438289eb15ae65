package pool

import (
	"maps"
	"slices"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// Status reports false for a pool that is neither configured nor on its way out.
func (p *Pool) Status() (admin.Pool, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, settings := p.intent.census(), &p.cfg.Sessions
	status := admin.Pool{
		ID: p.id, Mode: string(settings.Scaling.Mode), Paused: p.intent.Paused,
		Active: c.active, Held: c.held, Suspended: c.suspended, Ceiling: p.intent.Ceiling,
		MinActive: settings.Scaling.Min, MaxActive: settings.Scaling.Max, MaxSuspended: settings.MaxSuspended,
		Window: p.window.last, LastDecision: p.intent.Decision, Why: p.why(), Warnings: []string{},
	}
	for _, c := range p.claims {
		if !c.granted {
			status.Waiting++
		}
	}
	if p.stage == running {
		status.Revision, status.Policy = p.intent.Revision.ID, settings.Scaling.Policy.Name()
	}
	for _, s := range p.intent.Sessions {
		if !s.retryAt.IsZero() {
			status.Warnings = []string{"systemd failed to freeze, thaw or stop a session, and is asked again. See journalctl -u scalwsd."}
		}
	}
	return status, p.stage != adopting
}

func (p *Pool) why() []string {
	switch p.stage {
	case removed:
		return []string{"The pool is no longer configured. Its held sessions last until they are released."}
	case adopting, down:
		return []string{"The pool is being taken down."}
	case running:
	}
	why := []string{"The ceiling has been at sessions.max_active since the pool started."}
	if change := p.intent.Change; change != nil {
		why[0] = host.Origin("ceiling", change)
	}
	var now *policy.Snapshot
	if last := p.window.last; last != nil {
		now = new(*last)
		now.Pool = p.snapshot(*last.Pool).Pool
	}
	return append(why, host.Explain(p.id, p.intent.Paused, p.optimizer, p.cfg.Sessions.Scaling, p.intent.Engine, now)...)
}

// Sessions lists them by identity.
func (p *Pool) Sessions() []admin.Session {
	p.mu.Lock()
	sessions, processes := []admin.Session{}, []units.State{}
	for _, identity := range slices.Sorted(maps.Keys(p.intent.Sessions)) {
		s := p.intent.Sessions[identity]
		sessions, processes = append(sessions, p.describe(s)), append(processes, s.process)
	}
	p.mu.Unlock()
	for i, process := range processes {
		sessions[i].MemoryBytes = host.MemoryBytes(process)
	}
	return sessions
}

func (p *Pool) describe(s *session) admin.Session {
	d := admin.Session{Identity: s.identity, Unit: s.unit, PID: s.process.PID, Endpoint: s.Endpoint, State: admin.SessionActive}
	place := p.intent.Places[s.identity]
	switch {
	case s.Ending || place == nil:
		d.State, d.Since = admin.SessionStopping, s.launched.UTC()
		return d
	case !s.Ready:
		d.State = admin.SessionStarting
	case s.frozen:
		d.State = admin.SessionSuspended
	}
	d.Held, d.Since, d.Detail = place.Held, place.Since.UTC(), place.Detail
	if !place.Until.IsZero() {
		d.HeldUntil = new(place.Until.UTC())
	}
	return d
}
