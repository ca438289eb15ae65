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
	// Time is when it was deployed, and By who asked for that.
	Time time.Time `json:"time,omitzero"`
	By   string    `json:"by,omitempty"`
	// Untried is set on an app's first release, or one that started a stopped app, until it has served.
	Untried bool `json:"untried,omitempty"`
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
	if r.main().Runtime.OneServer() {
		return 1
	}
	return r.Settings.Workers.Scaling.Max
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

// madeFrom reports whether cfg asks for these very runtimes, so that its other settings suit them.
func (rs revisions) madeFrom(cfg *config.App, user string) bool {
	return slices.EqualFunc(rs, routesOf(cfg), func(rev *runtimes.Revision, route *config.Route) bool {
		return rev.Route == route.Path && rev.MadeFrom(route.Runtime, user)
	})
}

// resolve makes the revisions that cfg asks for. It takes from known each one
// whose runtime is unchanged, and numbers new ones from generation.
func resolve(cfg *config.App, owner runtimes.Owner, known revisions, generation int) (rs revisions, nextGeneration int, err error) {
	for _, route := range routesOf(cfg) {
		unchanged := func(rev *runtimes.Revision) bool {
			return rev.Route == route.Path && rev.Matches(route.Runtime, owner.UserName())
		}
		var rev *runtimes.Revision
		if i := slices.IndexFunc(known, unchanged); i >= 0 {
			rev = new(*known[i])
		} else if rev, err = runtimes.Resolve(route.Runtime, owner, generation); err == nil {
			generation++
		} else {
			return nil, 0, fmt.Errorf("%s%s: %w", cfg.ID(), route.Path, err)
		}
		rev.Route, rev.Slots = route.Path, route.Workers
		rs = append(rs, rev)
	}
	return rs, generation, nil
}

// current returns the revisions that should have slots.
func (a *App) current() revisions {
	return a.intent.Serving.revisions().with(a.intent.Pending.revisions())
}

func (a *App) usesRevision(id string) bool {
	return (a.running || !a.closed) && a.current().find(id) != nil || a.workers.Has(id) || a.templates.Has(id)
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
		if !old.Untried && !old.Revisions.equal(r.Revisions) {
			a.earlier = append([]*release{old}, a.earlier[:min(len(a.earlier), keptReleases-1)]...)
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
