package app

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/state"
	"github.com/scalws/scalws/agent/internal/workers"
)

const (
	// earlierPrefix starts the name of the record of an app's earlier releases, of which keptReleases are kept.
	earlierPrefix = "releases."
	keptReleases  = 10
)

// A release is the revisions that serve together, and the settings that they serve under.
type release struct {
	Revisions revisions `json:"revisions"`
	Settings  settings  `json:"settings"`
	// Companions are its background workers, their probes, its jobs and its deploy.before.
	Companions []*runtimes.Companion `json:"companions,omitempty"`
	// Time is when it was deployed, and By who asked for that.
	Time time.Time `json:"time,omitzero"`
	By   string    `json:"by,omitempty"`
	// Untried is set on an app's first release, or one that started a stopped app, until it has served.
	Untried bool `json:"untried,omitempty"`
	// Before is empty once deploy.before has succeeded, or if there is none to run.
	Before      beforeStage `json:"before,omitempty"`
	BeforeSince time.Time   `json:"before_since,omitzero"`
	// Return is set on a pending release that has served before, and RolledBack on the one that such a release replaced.
	Return     *cause `json:"return,omitempty"`
	RolledBack bool   `json:"rolled_back,omitempty"`
}

// copy returns one that may be read outside the lock.
func (r *release) copy() *release {
	for _, c := range r.Companions {
		c.Revision(r.main())
	}
	return new(*r)
}

// listens is false for a nil release, and for one with only background workers and jobs.
func (r *release) listens() bool { return r != nil && !r.main().Runtime.Unserved }

// companion returns nil if the release has no such one.
func (r *release) companion(role runtimes.Role, name string) *runtimes.Revision {
	for _, c := range r.companions() {
		if c.Role == role && c.Name == name {
			return c.Revision(r.main())
		}
	}
	return nil
}

func (r *release) companions() []*runtimes.Companion {
	if r == nil {
		return nil
	}
	return r.Companions
}

// ids lists its revisions and its companions.
func (r *release) ids() (ids []string) {
	for _, rev := range r.revisions() {
		ids = append(ids, rev.ID)
	}
	for _, c := range r.companions() {
		ids = append(ids, c.ID)
	}
	return ids
}

func (r *release) has(id string) bool {
	return r.find(id) != nil || slices.ContainsFunc(r.companions(), func(c *runtimes.Companion) bool { return c.ID == id })
}

// madeFrom reports whether cfg asks for these very runtimes and commands, so that its other settings suit them.
func (r *release) madeFrom(cfg *config.App, user string) bool {
	return r != nil && r.Revisions.madeFrom(cfg, user) &&
		slices.EqualFunc(r.Companions, runtimes.CompanionsAsked(cfg), func(c *runtimes.Companion, asked runtimes.Asked) bool { return c.Equal(asked) })
}

// main is the default runtime's revision, the only one that is scaled.
func (r *release) main() *runtimes.Revision { return r.Revisions[0] }

// revisions returns none for a nil release.
func (r *release) revisions() revisions {
	if r == nil {
		return nil
	}
	return r.Revisions
}

func (r *release) find(id string) *runtimes.Revision { return r.revisions().find(id) }

func (r *release) String() string {
	ids := make([]string, len(r.Revisions))
	for i, rev := range r.Revisions {
		ids[i] = rev.ID
	}
	return strings.Join(ids, "+")
}

// floor and ceiling bound the slots of the default runtime, while the app is awake.
func (r *release) floor() int { return min(max(r.Settings.Workers.Scaling.Min, 1), r.ceiling()) }

func (r *release) ceiling() int {
	switch {
	case !r.listens():
		return 0
	case r.main().Runtime.OneServer():
		return 1
	}
	return r.Settings.Workers.Scaling.Max
}

// floorNow is a release's floor as its schedule raises it.
func (a *App) floorNow(r *release) int {
	return min(max(a.loop.Min(&r.Settings.Workers.Scaling), 1), r.ceiling())
}

// lowest is the lowest target, which is 0 for an app that may sleep.
func (r *release) lowest() int { return min(r.Settings.Workers.Scaling.Min, r.floor()) }

// revisions has one for each of an app's runtimes, the default one first.
type revisions []*runtimes.Revision

func (rs revisions) find(id string) *runtimes.Revision {
	if i := slices.IndexFunc(rs, func(rev *runtimes.Revision) bool { return rev.ID == id }); i >= 0 {
		return rs[i]
	}
	return nil
}

func (rs revisions) equal(other revisions) bool {
	return slices.EqualFunc(rs, other, func(a, b *runtimes.Revision) bool { return a.ID == b.ID })
}

// with returns rs and those of other that it lacks.
func (rs revisions) with(other revisions) revisions {
	both := slices.Clip(rs)
	for _, rev := range other {
		if rs.find(rev.ID) == nil {
			both = append(both, rev)
		}
	}
	return both
}

func routesOf(cfg *config.App) []*config.Route {
	return append([]*config.Route{{Runtime: cfg.Runtime}}, cfg.Routes...)
}

func (rs revisions) madeFrom(cfg *config.App, user string) bool {
	return slices.EqualFunc(rs, routesOf(cfg), func(rev *runtimes.Revision, route *config.Route) bool {
		return rev.Route == route.Path && rev.MadeFrom(route.Runtime, user)
	})
}

// resolve makes the release that cfg asks for. It takes from the known ones each revision
// whose runtime is unchanged, and numbers new ones from generation.
func resolve(cfg *config.App, owner runtimes.Owner, known []*release, generation int) (r *release, nextGeneration int, err error) {
	var revs revisions
	for _, k := range known {
		revs = revs.with(k.Revisions)
	}
	r = &release{Settings: settings{App: cfg}}
	for _, route := range routesOf(cfg) {
		unchanged := func(rev *runtimes.Revision) bool {
			return rev.Route == route.Path && rev.Matches(route.Runtime, owner.UserName())
		}
		var rev *runtimes.Revision
		if i := slices.IndexFunc(revs, unchanged); i >= 0 {
			rev = new(*revs[i])
		} else if rev, err = runtimes.Resolve(route.Runtime, owner, generation); err == nil {
			generation++
		} else {
			return nil, 0, fmt.Errorf("%s%s: %w", cfg.ID(), route.Path, err)
		}
		rev.Route, rev.Slots = route.Path, route.Workers
		r.Revisions = append(r.Revisions, rev)
	}
	for _, asked := range runtimes.CompanionsAsked(cfg) {
		c := knownCompanion(known, r.main(), asked)
		if c == nil {
			if c, err = r.main().Companion(asked); err != nil {
				return nil, 0, fmt.Errorf("%s: %w", cfg.ID(), err)
			}
		}
		r.Companions = append(r.Companions, c)
	}
	return r, generation, nil
}

func knownCompanion(known []*release, main *runtimes.Revision, asked runtimes.Asked) *runtimes.Companion {
	for _, k := range known {
		if i := slices.IndexFunc(k.Companions, func(c *runtimes.Companion) bool { return c.Equal(asked) }); i >= 0 && k.main().ID == main.ID {
			return k.Companions[i]
		}
	}
	return nil
}

// held returns the releases whose files must stay, the newest first: those that run, and the one that a watch may return to.
func (a *App) held() []*release {
	held := []*release{a.intent.Pending, a.intent.Serving}
	if w := a.intent.Watch; w != nil {
		held = append(held, w.Old)
	}
	return slices.DeleteFunc(held, func(r *release) bool { return r == nil })
}

// current returns the revisions that should have slots.
func (a *App) current() revisions {
	return a.intent.Serving.revisions().with(a.intent.Pending.revisions())
}

func (a *App) usesRevision(id string) bool {
	return (a.running || !a.closed) && slices.ContainsFunc(a.held(), func(r *release) bool { return r.has(id) }) ||
		slices.ContainsFunc(a.sets(), func(set *workers.Set) bool { return set.Has(id) }) ||
		a.jobs.Uses(id) || a.runsBefore(id)
}

// releaseOf returns the release that a revision's slots run under, or nil if none is known.
func (a *App) releaseOf(revision string) *release {
	for _, r := range [...]*release{a.intent.Serving, a.intent.Pending} {
		if r.find(revision) != nil {
			return r
		}
	}
	if i := slices.IndexFunc(a.earlier, func(r *release) bool { return r.find(revision) != nil }); i >= 0 {
		return a.earlier[i]
	}
	return nil
}

func (a *App) settingsOf(revision string) *config.App {
	if r := a.releaseOf(revision); r != nil {
		return r.Settings.App
	}
	return a.settings()
}

// serve puts a release and its settings in force.
func (a *App) serve(r *release) {
	if old := a.intent.Serving; old != nil {
		a.loop.SwitchPolicy(old.Settings.Workers.Scaling.Policy, r.Settings.Workers.Scaling.Policy)
		if !old.Revisions.equal(r.Revisions) {
			a.stretches = stretches{}
			a.earlier = slices.DeleteFunc(slices.Clone(a.earlier), func(e *release) bool { return e.Revisions.equal(r.Revisions) })
			if !old.Untried && old.Before == "" {
				a.earlier = append([]*release{old}, a.earlier[:min(len(a.earlier), keptReleases-1)]...)
			}
			store, record := a.loop.Host.Store, state.RecordName(earlierPrefix, a.loop.ID)
			store.Put(record, a.earlier)
			store.SyncSoon(record)
		}
	}
	a.intent.Serving = r
	a.loop.SaveDurably()
}

// migrateReleases reads a record whose releases have no settings. The fallback stands in until the first commit.
func (a *App) migrateReleases() {
	wrap := func(rs revisions) *release {
		if len(rs) == 0 {
			return nil
		}
		return &release{Revisions: rs, Settings: settings{App: a.fallback}}
	}
	in := &a.intent
	in.Serving, in.Pending = cmp.Or(in.Serving, wrap(in.ServingRevisions)), cmp.Or(in.Pending, wrap(in.PendingRevisions))
	in.ServingRevisions, in.PendingRevisions = nil, nil
}
