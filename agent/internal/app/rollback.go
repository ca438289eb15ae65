package app

import (
	"errors"
	"fmt"
	"slices"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/drift"
	"github.com/scalws/scalws/agent/internal/loop"
	"github.com/scalws/scalws/agent/internal/wire"
)

// A cause says who asked for a return to an earlier release. By is empty for a watch.
type cause struct {
	By string `json:"by,omitempty"`
}

// Releases locks, and lists the pending release, the serving one and the earlier ones, the latest first.
func (a *App) Releases() (all []admin.Release) {
	add := func(r *release, state admin.ReleaseState) {
		if r != nil {
			all = append(all, admin.Release{Revision: r.String(), Directory: r.main().Directory, Time: r.Time, By: r.By, State: state})
		}
	}
	a.loop.Locked(func() {
		add(a.intent.Pending, admin.ReleasePending)
		add(a.intent.Serving, admin.ReleaseServing)
		for _, r := range a.earlier {
			if r.RolledBack {
				add(r, admin.ReleaseRolledBack)
			} else {
				add(r, admin.ReleaseEarlier)
			}
		}
	})
	return all
}

// PrepareRollback makes ready a return to the latest earlier release that was not itself rolled back.
func (a *App) PrepareRollback() (*loop.Change, error) {
	l := a.loop
	var old, serving *release
	var cfg *config.App
	var user string
	ready, held, socket := a.beginChange(func(by string) (loop.Goal, error) {
		if !a.intent.Serving.Revisions.equal(serving.Revisions) || a.halted() {
			return loop.Goal{}, fmt.Errorf("%s changed meanwhile; see scalwsctl releases %[1]s, and try again", l.ID)
		}
		a.endWatch("it was rolled back by hand")
		a.dropPending()
		a.returnTo(old, by)
		return a.deployGoal(true, true), nil
	})
	var err error
	l.Locked(func() {
		serving, cfg, user = a.intent.Serving.copy(), a.configured, a.account.Name
		switch i := slices.IndexFunc(a.earlier, func(r *release) bool { return !r.RolledBack }); {
		case a.halted():
			err = fmt.Errorf("it is stopped; run scalwsctl start %s first", l.ID)
		case i < 0:
			err = fmt.Errorf("it has no earlier release that was not rolled back itself; put the code that you want in place, and run scalwsctl restart %s", l.ID)
		default:
			old = a.earlier[i].copy()
			a.pinLocked(ready, old)
		}
	})
	if err == nil {
		err = a.checkReturn(old, user)
	}
	if err == nil {
		ready.Files, err = render(l.Host.Layout, cfg, user, append(held, old), socket)
	}
	if err != nil {
		ready.Release()
		return nil, fmt.Errorf("%s cannot be rolled back: %w", l.ID, err)
	}
	return ready, nil
}

// checkReturn looks at the disk, so call it outside the lock.
func (a *App) checkReturn(old *release, user string) error {
	const instead = "; put the old code back, and run scalwsctl restart"
	for _, rev := range old.Revisions {
		switch found := a.loop.Host.SearchDrift(drift.Code{Dir: rev.Directory, Since: old.Time}); {
		case rev.User != user:
			return errors.New("the release before ran as the user " + rev.User + ", which is no longer the tenant's" + instead)
		case found.Gone:
			return errors.New("the directory of the release before, " + rev.Directory + ", is gone" + instead)
		case found.Changed != "":
			return errors.New("the release before is no longer on disk as it was, since " + wire.Printable(found.Changed, wire.MaxDetail) + " has been changed in place" + instead)
		}
	}
	return nil
}

// returnTo makes an earlier release the pending one. It has the configured settings if they suit it, and otherwise its own.
func (a *App) returnTo(old *release, by string) {
	in, cfg := &a.intent, a.configured
	r := new(*old)
	if r.Return, r.Settings = (&cause{By: by}), r.Settings.beside(cfg); r.madeFrom(cfg, a.account.Name) {
		r.Settings = settings{App: cfg}
	} else if r.listens() && in.Serving.listens() {
		// Moving the address would lose requests.
		r.Settings.Listen, r.Settings.ListenGroup = in.Serving.Settings.Listen, in.Serving.Settings.ListenGroup
	}
	if in.Rejected == nil || in.Serving.madeFrom(cfg, a.account.Name) {
		in.Rejected = in.Serving.copy()
	}
	in.Pending, a.outcomes.changing = r, true
	a.loop.SaveDurably()
}

// rejects reports whether cfg asks for a release that was rolled back.
func (a *App) rejects(cfg *config.App, user string) bool {
	return a.intent.Rejected.madeFrom(cfg, user) && !a.intent.Serving.madeFrom(cfg, user)
}

// explainRejection warns while the configuration asks for what was rolled back.
func (a *App) explainRejection() []string {
	in := &a.intent
	if a.configured == nil || in.Pending != nil || !a.rejects(a.configured, a.account.Name) {
		return nil
	}
	return []string{fmt.Sprintf("The configured runtime was rolled back, so revision %s serves with the settings that it had. Change the configuration and reload, or run scalwsctl restart %s to try again.",
		in.Serving, a.loop.ID)}
}
