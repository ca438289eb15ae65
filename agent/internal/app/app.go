// Package app reconciles one app: it compares the slots that it wants with
// those that it sees, and acts on the difference.
//
// Every event goes through App.do, which takes the app's own lock, applies the
// event and reconciles. Nothing under that lock waits for systemd or the proxy,
// so no app delays another, and status always answers.
package app

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/state"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// RecordPrefix starts the name of every app's record in the store.
const RecordPrefix = "app."

// jobTimeout is how long systemd may take over a job that waits for no process.
const jobTimeout = time.Minute

// intent is what the units cannot show. It is saved before it is acted on.
type intent struct {
	Target  int  `json:"target"`
	Paused  bool `json:"paused,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	// Generation counts the revisions made so far.
	Generation int     `json:"generation"`
	Serving    release `json:"serving,omitempty"`
	// Pending takes over once all its slots are ready.
	Pending release `json:"pending,omitempty"`
	// Bound is what the socket was last started with, which a rewritten unit file no longer shows.
	Bound    units.Socket `json:"bound"`
	Engine   policy.State `json:"engine"`
	OOMKills uint64       `json:"oom_kills,omitempty"`
	// Change is the entry that last set the target, and Decision the engine's latest.
	Change   *admin.Entry `json:"change,omitempty"`
	Decision *admin.Entry `json:"decision,omitempty"`
}

// An App is safe for concurrent use.
type App struct {
	id     string
	ctx    context.Context
	cancel context.CancelFunc
	host   *host.Host
	tenant *tenant.Tenant

	mu        sync.Mutex
	cfg       *config.App
	account   tenant.Account
	optimizer config.Optimizer
	intent    intent
	// running is false before the first Commit, and after Retire.
	running bool
	// installed holds the revisions that have files, by ID.
	installed map[string]bool
	slots     []*slot
	epoch     uint64
	tracker   *host.Tracker
	front     front
	window    window
	extras    extras
	cpu       cpu
	idle      idleness
	balanced  balanced
	standbys  standbys
	waiters   []*waiter

	// overBudget says why a slot cannot start, and deployError why the last deploy failed.
	overBudget, deployError string
	state                   admin.AppState
	since                   time.Time

	alarm *host.Alarm
}

// New returns an app with its saved intent. It acts only after Commit or Retire.
func New(ctx context.Context, h *host.Host, t *tenant.Tenant, id string) *App {
	tenantName, name, _ := strings.Cut(id, "/")
	a := &App{id: id, host: h, tenant: t, installed: map[string]bool{}}
	a.ctx, a.cancel = context.WithCancel(ctx)
	a.cfg = &config.App{Tenant: tenantName, Name: name}
	a.intent, _ = state.Load[intent](h.Store, a.record())
	a.tracker = host.NewTracker(a.ctx, h.Manager, a.do, a.observed)
	a.front = newFront(tenantName, name)
	// Far from any number that the last agent gave to a slot or a plan.
	a.epoch = uint64(time.Now().UnixMicro())
	a.front.plan.Seq = a.epoch
	a.alarm = host.NewAlarm(func() { a.do(func() {}) })
	return a
}

func (a *App) record() string { return host.Record(RecordPrefix, a.id) }

// Close lets go of the app, and returns the units that it may have left frozen.
func (a *App) Close() (frozen []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancel()
	a.alarm.Stop()
	a.closeControl()
	a.host.Boots.Forget(a.owner())
	if a.running {
		a.host.Store.Put(a.record(), a.intent) // with what extra snapshots have added to the hold
	}
	for _, s := range a.slots {
		if s.phase == standby || s.phase == thawing || s.phase == stopping && s.frozen {
			frozen = append(frozen, s.unit)
		}
	}
	return frozen
}

// Changed says that one of the app's units may have changed state.
func (a *App) Changed(unit string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tracker.Observe(unit)
}

func (a *App) do(event func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() != nil {
		return
	}
	event()
	if a.engaged() {
		a.reconcile(time.Now())
	}
}

func (a *App) reconcile(now time.Time) {
	a.alarm.Clear(now)
	a.reconcileWindow(now)
	a.reconcileSleep(now)
	a.cpu.refused = false
	for _, s := range slices.Clone(a.slots) {
		a.advance(s, now)
	}
	a.cutOver()
	a.reconcileSlots(now)
	if !a.cpu.refused {
		a.host.Boots.Withdraw(a.owner())
	}
	a.reconcileFront(now)
	a.publish()
	a.freezeWanted()
	a.stopDrained(now)
	a.reconcileExtras(now)
	a.removeUnusedRevisions()
	if state := a.summary(); state != a.state {
		a.state, a.since = state, now
	}
	a.settle()
	a.alarm.Set(now)
}

// due reports whether a deadline has passed, and otherwise asks to reconcile again then.
func (a *App) due(now, deadline time.Time) bool { return a.alarm.Due(now, deadline) }

// engaged is false until the app has been told what to do with the units that it adopted.
func (a *App) engaged() bool { return a.running || a.front.retiring }

// halted apps want no unit at all.
func (a *App) halted() bool { return !a.running || a.intent.Stopped }

// save is for what a person asked for, which must outlast a power cut.
func (a *App) save() {
	a.host.Store.Put(a.record(), a.intent)
	a.host.Store.Sync(a.record())
}

// saveSoon is for decisions, which a slow disk must not hold up.
func (a *App) saveSoon() {
	a.host.Store.Put(a.record(), a.intent)
	a.host.Store.SyncSoon(a.record())
}

// audit records something that the engine did not decide and that leaves the target alone.
func (a *App) audit(rule string, event policy.Event, by, reason string) {
	a.host.Audit.Record(a.entry(rule, event, by, reason))
}

// setTarget records a change that the engine did not decide.
func (a *App) setTarget(target int, rule, by, reason string) {
	e := a.entry(rule, policy.Applied, by, reason)
	e.New = a.workers(target)
	e = a.host.Audit.Record(e)
	if target != a.intent.Target {
		a.intent.Target, a.intent.Change = target, &e
	}
}

func (a *App) entry(rule string, event policy.Event, by, reason string) admin.Entry {
	return admin.Entry{
		App: a.id, Rule: rule, Event: string(event), By: by, Reason: reason,
		Old: a.workers(a.intent.Target), New: a.workers(a.intent.Target), Measurements: a.window.last,
	}
}

// floor and ceiling bound the slots that a waking app's default runtime has.
func (a *App) floor() int { return min(max(a.cfg.Workers.Scaling.Min, 1), a.ceiling()) }

func (a *App) ceiling() int {
	if a.cfg.Runtime.OneServer() {
		return 1
	}
	return a.cfg.Workers.Scaling.Max
}

// workers is what so many slots of the default runtime count as.
func (a *App) workers(slots int) int {
	if a.intent.Serving == nil {
		return slots
	}
	return slots * a.intent.Serving[0].Runtime.WorkersPerSlot()
}
