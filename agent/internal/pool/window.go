package pool

import (
	"time"

	"github.com/scalws/scalws/policy"
)

// window counts what happens in one interval.
type window struct {
	policy.Pool
	end  time.Time
	last *policy.Snapshot
	// earlier is what the windows before this one counted.
	earlier policy.Pool
}

func (p *Pool) reconcileWindow(now time.Time) {
	w := &p.window
	if p.stage != running || !p.alarm.WindowEnded(now, &w.end, p.optimizer.Interval) {
		return
	}
	s := p.snapshot(w.Pool)
	s.Time = now.Truncate(p.optimizer.Interval).UTC()
	p.tenant.Measure(&s)
	w.earlier = w.totals()
	w.Pool, w.last = policy.Pool{}, &s

	engine, entries := p.host.Decide(p.cfg.Sessions.Scaling, p.intent.Engine, s)
	p.intent.Engine, p.unsaved = engine, true
	for _, entry := range entries {
		p.intent.Decision = &entry
		if entry.Changes() {
			p.intent.Ceiling, p.intent.Change = entry.New, &entry
		}
	}
	if len(entries) > 0 {
		p.host.Store.Put(p.record(), p.intent)
		p.host.Store.SyncSoon(p.record())
	}
}

// snapshot adds the pool as it is now to a window's counts.
func (p *Pool) snapshot(counts policy.Pool) policy.Snapshot {
	c, bounds := p.intent.census(), &p.cfg.Sessions.Scaling
	counts.Active, counts.Suspended, counts.Ceiling = c.active, c.suspended, p.intent.Ceiling
	counts.MinActive, counts.MaxActive = bounds.Min, bounds.Max
	// As requests and errors, acquires and exhaustions feed advisories and rollback.
	return policy.Snapshot{
		App: p.id, Pool: &counts, Ready: counts.Ceiling, Target: counts.Ceiling, Paused: p.intent.Paused || !p.optimizer.Enabled,
		Requests: counts.Acquires, ErrorRatio: float64(counts.Exhaustions) / float64(max(counts.Acquires, 1)),
	}
}

// Totals counts acquires, evictions and exhaustions since the agent started.
func (p *Pool) Totals() policy.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.window.totals()
}

func (w *window) totals() policy.Pool {
	return policy.Pool{
		Acquires: w.earlier.Acquires + w.Acquires, Evictions: w.earlier.Evictions + w.Evictions, Exhaustions: w.earlier.Exhaustions + w.Exhaustions,
	}
}
