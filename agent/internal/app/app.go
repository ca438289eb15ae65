// Package app reconciles one app. It says which release serves and how many workers it
// should have, and leaves the slots to package workers and the proxy to package front.
package app

import (
	"context"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/background"
	"github.com/scalws/scalws/agent/internal/front"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/jobs"
	"github.com/scalws/scalws/agent/internal/loop"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/state"
	"github.com/scalws/scalws/agent/internal/templates"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/agent/internal/workers"
	"github.com/scalws/scalws/units"
)

// RecordPrefix starts the name of every app's record in the store.
const RecordPrefix = "app."

// intent is what the units cannot show. It is saved before it is acted on.
type intent struct {
	loop.Steering
	front.Binding
	// Target counts the slots of the serving release's default runtime.
	Target  int  `json:"target"`
	Stopped bool `json:"stopped,omitempty"`
	// Generation counts the revisions made so far.
	Generation int      `json:"generation"`
	Serving    *release `json:"serving_release,omitempty"`
	// Pending takes over once all its slots are ready.
	Pending *release `json:"pending_release,omitempty"`
	// DeployError says why the last deploy failed.
	DeployError string `json:"deploy_error,omitempty"`
	OOMKills    uint64 `json:"oom_kills,omitempty"`
	// Unforkable holds the revisions that preload, but whose slots must boot by themselves.
	Unforkable templates.Refusals `json:"unforkable,omitempty"`
	// Concurrency holds the revisions whose workers serve another number of requests at once than their runtime suggests.
	Concurrency map[string]int `json:"concurrency,omitempty"`

	Background map[string]*background.Intent `json:"background,omitempty"`
	Jobs       jobs.Records                  `json:"jobs,omitempty"`
	// Watch is set while the serving release is compared with the one before.
	Watch *watching `json:"watch,omitempty"`
	// Rejected was configured, and was rolled back. Only a restart, or another configuration, deploys again.
	Rejected *release `json:"rejected,omitempty"`

	Costs costs `json:"costs,omitzero"`

	// These two are only read. Agents before releases had settings wrote them in place of the above.
	ServingRevisions revisions `json:"serving,omitempty"`
	PendingRevisions revisions `json:"pending,omitempty"`
}

// An App is safe for concurrent use.
type App struct {
	loop       *loop.Loop
	workers    *workers.Set
	templates  *templates.Set
	front      *front.Front
	background map[string]*background.Set
	jobs       *jobs.Set
	// befores holds the units of deploy.before. A state is nil while systemd is being asked.
	befores map[string]*units.State

	intent intent
	// earlier are the releases that served before, the latest first.
	earlier []*release
	// configured is the last configuration committed, which need not be what serves.
	configured *config.App
	account    tenant.Account
	// fallback stands in for the settings of slots that no release is known for.
	fallback *config.App
	// running is false before the first commit, and after Retire.
	running bool
	// closed is set once an app that is stopped or retired has no proxy left, and so needs no workers.
	closed bool

	outcomes  outcomes
	window    window
	extras    extras
	cpu       cpu
	idle      idleness
	traffic   traffic
	stretches stretches

	state admin.AppState
	since time.Time
}

// New returns an app with its saved intent. It acts only after a commit, or Retire.
func New(ctx context.Context, h *host.Host, t *tenant.Tenant, id string) *App {
	a, record := &App{closed: true, background: map[string]*background.Set{}, befores: map[string]*units.State{}}, state.RecordName(RecordPrefix, id)
	a.intent, _ = state.Load[intent](h.Store, record)
	a.earlier, _ = state.Load[[]*release](h.Store, state.RecordName(earlierPrefix, id))
	a.loop = loop.New(ctx, h, t, id, loop.Owner{
		Record: record, Intent: &a.intent, Steering: &a.intent.Steering,
		Size: func() int { return a.inWorkers(a.intent.Target) }, Reconcile: a.reconcile, Observed: a.observed,
	})
	a.front = front.New(a.loop, &a.intent.Binding, a.reported)
	owner := workers.Owner{
		Settings: func(revision string) *config.Workers { return &a.settingsOf(revision).Workers },
		Failed:   a.workerFailed, OOMKills: &a.intent.OOMKills, Booted: a.booted,
	}
	a.templates, a.jobs = templates.New(a.loop, owner, &a.intent.Unforkable), jobs.New(a.loop, &a.intent.Jobs)
	owner.Keeps = a.keepsForReturn
	a.workers = workers.New(a.loop, a.front, owner)
	a.fallback = fallbackSettings(a.loop, a.intent.Bound, nil)
	a.migrateReleases()
	for name := range a.intent.Background {
		a.backgroundNamed(name)
	}
	return a
}

// Adopt takes over what an earlier agent left: the app's unit files, and the states of its units that are not inactive.
func (a *App) Adopt(files []string, live map[string]units.State) {
	a.loop.Locked(func() {
		a.loop.AdoptFiles(files)
		if plan := a.front.Adopt(live); plan.Version != 0 {
			*a.fallback = *fallbackSettings(a.loop, a.intent.Bound, &plan)
		}
		for _, file := range files {
			if ref, _ := units.ParseName(file); ref.Job != "" {
				a.jobs.Adopt(ref.Job)
			}
		}
		for unit, state := range live {
			switch ref, _ := units.ParseName(unit); {
			case ref.Job != "":
				a.jobs.Adopt(ref.Job)
			case ref.Before:
				a.befores[unit] = &state
			default:
				a.setOf(ref).Adopt(unit, state)
			}
		}
	})
}

// Changed says that one of the app's units may have changed state.
func (a *App) Changed(unit string) { a.loop.Changed(unit) }

// Close lets go of the app, and leaves its units running.
func (a *App) Close() {
	a.loop.Locked(func() {
		if a.running {
			a.loop.Save() // with what extra snapshots have added to the hold
		}
	})
	a.loop.Close()
	a.loop.Locked(a.front.CloseControl)
	a.loop.Locked(a.templates.CloseSocket)
}

// sets returns those that keep the app's slots, its templates and its background workers.
func (a *App) sets() []*workers.Set {
	sets := []*workers.Set{a.workers, a.templates.Set}
	for _, b := range a.background {
		sets = append(sets, b.Sets()...)
	}
	return sets
}

func (a *App) setOf(ref units.Ref) *workers.Set {
	if name, ok := runtimes.CompanionName(ref.Revision); ok {
		return a.backgroundNamed(name).SetOf(ref)
	}
	if ref.ForkTemplate {
		return a.templates.Set
	}
	return a.workers
}

// empty reports whether the app has no unit but its socket and its proxy.
func (a *App) empty() bool {
	return len(a.befores) == 0 && a.jobs.Empty() && !slices.ContainsFunc(a.sets(), func(set *workers.Set) bool { return len(set.Slots()) > 0 })
}

func (a *App) observed(unit string, state units.State) {
	switch ref, _ := units.ParseName(unit); {
	case a.front.Observed(unit, state):
	case ref.Job != "":
		a.jobs.Observed(ref.Job, unit, state)
	case ref.Before:
		a.befores[unit] = &state
	default:
		a.setOf(ref).Observed(unit, state)
	}
}

func (a *App) reconcile() {
	a.closed = a.halted() && (a.closed && a.front.LastSeenDown() || a.front.Down())
	a.reconcileWindow()
	a.reconcileSleep()
	for _, set := range a.sets() {
		set.CheckHealth()
	}
	a.fitToWorkers()
	a.reconcileBefore()
	a.reconcileWatch()
	a.cutOver()
	groups := a.groups()
	a.templates.Follow(groups, a.workers, !a.halted())
	a.workers.Resize(groups, a.keepsServing())
	a.reconcileBackground()
	a.reconcileJobs()
	a.loop.Flush()
	a.publish()
	a.front.Reconcile(a.wantedFront())
	a.reconcileExtras()
	a.loop.RemoveRevisions(a.usesRevision)
	a.noteServing()
	a.countWorkers()
	if state := a.summary(); state != a.state {
		a.state, a.since = state, a.loop.Now
	}
}

// halted apps close their address. Their workers outlast the proxy, which has accepted requests to finish.
func (a *App) halted() bool { return !a.running || a.intent.Stopped }

// settings are those in force: the serving release's.
func (a *App) settings() *config.App {
	if a.intent.Serving == nil {
		return a.fallback
	}
	return a.intent.Serving.Settings.App
}

// setTarget records a change that the engine did not decide.
func (a *App) setTarget(target int, rule, by, reason string) {
	a.loop.AuditResize(a.inWorkers(target), rule, by, reason)
	a.intent.Target = target
}

// inWorkers is what so many slots of the default runtime count as.
func (a *App) inWorkers(slots int) int {
	if a.intent.Serving == nil {
		return slots
	}
	return slots * a.intent.Serving.main().Runtime.WorkersPerSlot()
}
