package units

import (
	"context"
	"encoding/hex"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const compareInterval = 30 * time.Second

var escapedByte = regexp.MustCompile(`_[0-9a-f]{2}`)

// summary is what both a listing and a signal tell of a unit.
type summary struct {
	active, sub string
	job         bool
}

// atRest is the state of every unit that systemd has not loaded.
func (s summary) atRest() bool { return s.active == "inactive" && !s.job }

// listing holds the scalws units that are not at rest.
type listing map[string]summary

func (l *link) list(ctx context.Context) (listing, error) {
	statuses, err := l.calls.ListUnitsByPatternsContext(ctx, nil, []string{tenantPrefix + "*", proxyPrefix + "*"})
	if err != nil {
		return nil, err
	}
	units := listing{}
	for _, status := range statuses {
		if s := (summary{status.ActiveState, status.SubState, status.JobId != 0}); !s.atRest() {
			units[status.Name] = s
		}
	}
	return units, nil
}

// List returns the sorted names of the scalws units that are not inactive.
func (m *Manager) List(ctx context.Context) ([]string, error) {
	var units listing
	err := m.call(ctx, func(l *link) (err error) {
		units, err = l.list(ctx)
		return err
	})
	maps.DeleteFunc(units, func(_ string, s summary) bool { return s.active == "inactive" })
	return slices.Sorted(maps.Keys(units)), wrap("list", "units", err)
}

// Watch has changed called with each scalws unit whose state may have changed
// from now on. Call it once. changed must not block.
func (m *Manager) Watch(changed func(unit string)) { m.onChange.Store(&changed) }

func (m *Manager) notify(unit string) {
	if changed := m.onChange.Load(); changed != nil {
		(*changed)(unit)
	}
}

// watcher turns signals and listings into notifications.
type watcher struct {
	known  listing
	notify func(unit string)
}

// follow returns when the link is of no more use, having closed it.
func (w *watcher) follow(l *link) {
	defer l.close()
	ticker := time.NewTicker(compareInterval)
	defer ticker.Stop()
	for {
		select {
		case signal, open := <-l.signals:
			// A manager that re-executed may have dropped signals and replies.
			if !open || signal.Sender == busName && signal.Name == busName+".NameOwnerChanged" {
				return
			}
			// Any peer can address a signal to us, whatever we subscribed to.
			if unit, now, ok := parseChange(signal); ok && signal.Sender == l.owner {
				w.observe(unit, now)
			}
		case <-ticker.C:
			ctx, cancel := context.WithTimeout(l.ctx, dialTimeout)
			units, err := l.list(ctx)
			cancel()
			if err != nil {
				return
			}
			w.compare(units)
		}
	}
}

func (w *watcher) observe(unit string, now summary) {
	_, known := w.known[unit]
	switch {
	case !now.atRest():
		w.known[unit] = now
	case known:
		delete(w.known, unit)
	default:
		// A query can make systemd load and drop a unit, and signal that.
		return
	}
	w.notify(unit)
}

func (w *watcher) compare(now listing) {
	for unit := range w.known {
		if _, listed := now[unit]; !listed {
			w.notify(unit)
		}
	}
	for unit, s := range now {
		if w.known[unit] != s {
			w.notify(unit)
		}
	}
	w.known = now
}

// resume reports every unit after a gap in the signals, since one that
// restarted meanwhile is listed just as before.
func (w *watcher) resume(now listing) {
	for unit := range w.known {
		w.known[unit] = summary{}
	}
	w.compare(now)
}

func parseChange(signal *dbus.Signal) (unit string, s summary, ok bool) {
	if signal.Name != propertiesIface+".PropertiesChanged" || len(signal.Body) < 2 {
		return "", s, false
	}
	unit = escapedByte.ReplaceAllStringFunc(path.Base(string(signal.Path)), func(escape string) string {
		b, _ := hex.DecodeString(escape[1:]) // the pattern admits only hex digits
		return string(b)
	})
	changed, _ := signal.Body[1].(map[string]dbus.Variant)
	s.active, _ = changed["ActiveState"].Value().(string)
	s.sub, _ = changed["SubState"].Value().(string)
	if job, _ := changed["Job"].Value().([]any); len(job) > 0 {
		s.job = job[0] != uint32(0)
	}
	return unit, s, strings.HasPrefix(unit, tenantPrefix) || strings.HasPrefix(unit, proxyPrefix)
}
