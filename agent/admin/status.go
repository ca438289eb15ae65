package admin

import (
	"slices"

	"github.com/scalws/scalws/agent/config"
)

// FindApp takes tenant/app, or app where only one tenant has it.
// Its error wraps ErrNotFound.
func (s Status) FindApp(name string) (App, error) {
	ids := make([]string, len(s.Apps))
	for i, app := range s.Apps {
		ids[i] = app.ID
	}
	id, err := config.MatchID(ids, name)
	if err != nil {
		return App{}, &kindError{ErrNotFound, err.Error()}
	}
	return s.Apps[slices.Index(ids, id)], nil
}

// withLists returns a copy in which no list is encoded as null.
func (s Status) withLists() Status {
	s.Warnings, s.Tenants, s.Apps = list(s.Warnings), list(s.Tenants), list(s.Apps)
	s.Pools = list(s.Pools)
	for i := range s.Tenants {
		s.Tenants[i].Warnings = list(s.Tenants[i].Warnings)
	}
	for i := range s.Apps {
		app := &s.Apps[i]
		app.Why, app.Warnings, app.Slots = list(app.Why), list(app.Warnings), list(app.Slots)
	}
	return s
}

func list[T any](items []T) []T { return append([]T{}, items...) }
