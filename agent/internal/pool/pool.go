// Package pool reconciles one session pool. A pure ledger says which sessions
// should be active or suspended, and each session's unit is made to follow.
//
// As in an app, every event goes through Pool.do, and nothing under its lock
// waits for systemd.
package pool

import (
	"context"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/state"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/policy"
)

// RecordPrefix starts the name of every pool's record in the store.
const RecordPrefix = "pool."

// intent is what the units cannot show. It is saved before it is acted on.
type intent struct {
	ledger
	Sessions map[string]*session `json:"sessions"`
	Paused   bool                `json:"paused,omitempty"`
	// Revision and Limits are those of new sessions. Generation counts the revisions so far.
	Revision   *runtimes.Revision `json:"revision,omitempty"`
	Limits     config.Limits      `json:"limits"`
	Generation int                `json:"generation"`
	Engine     policy.State       `json:"engine"`
	// Change is the entry that last set the ceiling, and Decision the engine's latest.
	Change   *admin.Entry `json:"change,omitempty"`
	Decision *admin.Entry `json:"decision,omitempty"`
}

// A stage is where a pool stands in its life.
type stage int

const (
	adopting stage = iota // it has not been told what to do with its units
	running
	removed // from the configuration: held sessions last until they are released
	down
)

// A Pool is safe for concurrent use.
type Pool struct {
	id     string
	ctx    context.Context
	cancel context.CancelFunc
	host   *host.Host
	tenant *tenant.Tenant

	mu        sync.Mutex
	cfg       *config.Pool
	account   tenant.Account
	optimizer config.Optimizer
	stage     stage
	intent    intent
	unsaved   bool
	// installed holds the revisions that have files, by ID.
	installed map[string]bool
	tracker   *host.Tracker
	alarm     *host.Alarm
	// claims are the acquires that have no answer yet, oldest first.
	claims  []*claim
	window  window
	retired []chan struct{}
}

// New returns a pool with its saved intent. It acts only after Commit or Retire.
func New(ctx context.Context, h *host.Host, t *tenant.Tenant, id string) *Pool {
	tenantName, name, _ := strings.Cut(id, "/")
	p := &Pool{id: id, host: h, tenant: t, cfg: &config.Pool{Tenant: tenantName, Name: name}, installed: map[string]bool{}}
	p.ctx, p.cancel = context.WithCancel(ctx)
	p.intent, _ = state.Load[intent](h.Store, p.record())
	if p.intent.Places == nil || p.intent.Sessions == nil {
		p.intent.Places, p.intent.Sessions = map[string]*place{}, map[string]*session{}
	}
	p.tracker = host.NewTracker(p.ctx, h.Manager, p.do, p.observed)
	p.alarm = host.NewAlarm(func() { p.do(func() {}) })
	return p
}

func (p *Pool) record() string { return host.Record(RecordPrefix, p.id) }

// Close lets go of the pool, and returns the units that it may have left frozen.
func (p *Pool) Close() (frozen []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel()
	p.alarm.Stop()
	p.host.Boots.Forget(p.owner())
	for _, s := range p.intent.Sessions {
		if s.frozen || p.tracker.Busy(s.unit) && s.Ready {
			frozen = append(frozen, s.unit)
		}
	}
	return frozen
}

// Changed says that one of the pool's units may have changed state.
func (p *Pool) Changed(unit string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.Observe(unit)
}

func (p *Pool) do(event func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	event()
	if p.stage != adopting {
		p.reconcile(time.Now())
	}
}

// reconcile starts its jobs only once it has saved what they are for.
func (p *Pool) reconcile(now time.Time) {
	p.alarm.Clear(now)
	p.reconcileWindow(now)
	p.age(now)
	p.grantClaims(now)
	p.age(now) // an eviction may have gone past max_suspended
	jobs := p.reconcileSessions(now)
	p.answerClaims(now)
	if p.unsaved {
		// Sessions end with a reboot, so the disk need not follow them.
		p.host.Store.Put(p.record(), p.intent)
		p.unsaved = false
	}
	for _, start := range jobs {
		start()
	}
	p.removeUnusedRevisions(false)
	if p.stage == running || len(p.intent.Sessions) == 0 {
		for _, done := range p.retired {
			close(done)
		}
		p.retired = nil
	}
	p.alarm.Set(now)
}

func (p *Pool) age(now time.Time) {
	idle, most := p.cfg.Sessions.IdleTimeout, p.cfg.Sessions.MaxSuspended
	if p.stage != running {
		idle, most = 0, 0
	}
	p.unsaved = p.intent.age(now, idle, most, p.alarm.Due) || p.unsaved
}

// save is for what a person asked for, which must outlast a power cut.
func (p *Pool) save() {
	p.host.Store.Put(p.record(), p.intent)
	p.host.Store.Sync(p.record())
}

// audit takes no identity, nor a unit's name, since anyone on the host may read the entries.
func (p *Pool) audit(rule string, event policy.Event, ceiling int, by, reason string) {
	e := p.host.Audit.Record(admin.Entry{
		App: p.id, Rule: rule, Event: string(event), By: by, Reason: reason,
		Old: p.intent.Ceiling, New: ceiling, Measurements: p.window.last,
	})
	if e.Old != e.New {
		p.intent.Ceiling, p.intent.Change = ceiling, &e
	}
}

func (p *Pool) logf(format string, args ...any) { log.Print(p.id, ": ", fmt.Sprintf(format, args...)) }
