package pool

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/policy"
)

// Release ends a hold. Releasing twice does no harm.
func (p *Pool) Release(identity string) error {
	return p.onSession(identity, func() {
		p.intent.release(identity, time.Now(), "")
	})
}

// End stops a session, held or not, and keeps its directory.
func (p *Pool) End(ctx context.Context, identity, by string) error {
	stopped := make(chan struct{})
	err := p.onSession(identity, func() {
		delete(p.intent.Places, identity)
		p.audit("end", policy.Applied, p.intent.Ceiling, by, "A session was ended by hand.")
		if s := p.intent.Sessions[identity]; s != nil {
			s.stopped = append(s.stopped, stopped)
		} else {
			close(stopped)
		}
	})
	if err != nil {
		return err
	}
	return p.wait(ctx, stopped)
}

func (p *Pool) onSession(identity string, change func()) error {
	if err := checkIdentity(identity); err != nil {
		return err
	}
	err := p.closed()
	p.do(func() {
		if p.intent.Places[identity] == nil && p.intent.Sessions[identity] == nil {
			err = admin.Errorf(admin.ErrNotFound, "%s has no session of %q; scalwsctl sessions %s lists them", p.id, identity, p.id)
			return
		}
		change()
		err, p.unsaved = nil, true
	})
	return err
}

func (p *Pool) wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	case <-p.ctx.Done():
	}
	// A pool is also closed when its last session has gone, which is a success.
	select {
	case <-done:
		return nil
	default:
		return cmp.Or(ctx.Err(), p.closed())
	}
}

// Scale sets the ceiling. Unless the pool is paused, its policy goes on from there.
func (p *Pool) Scale(ceiling int, by string) (err error) {
	p.do(func() {
		if low, high := p.bounds(); ceiling < low || ceiling > high {
			err = admin.Errorf(admin.ErrInvalid, "the ceiling of %s is from %d to %d, not %d; change sessions.min_active or sessions.max_active and reload", p.id, low, high, ceiling)
			return
		}
		p.audit("scale", policy.Applied, ceiling, by, fmt.Sprintf("The ceiling was set to %d by hand.", ceiling))
		p.save()
	})
	return err
}

func (p *Pool) bounds() (low, high int) {
	return max(p.cfg.Sessions.Scaling.Min, 1), p.cfg.Sessions.Scaling.Max
}

// Pause suspends the policy's decisions, or resumes them.
func (p *Pool) Pause(paused bool, by string) {
	p.do(func() {
		if paused != p.intent.Paused {
			p.intent.Paused = paused
			p.save()
			rule, reason := host.PauseWords(paused)
			p.audit(rule, policy.Applied, p.intent.Ceiling, by, reason)
		}
	})
}
