package units

import "context"

// Freeze returns once a running unit's processes are frozen. It fails while the unit has a job.
func (m *Manager) Freeze(ctx context.Context, unit string) error {
	return wrap("freeze", unit, m.call(ctx, func(l *link) error { return l.calls.FreezeUnit(ctx, unit) }))
}

// Thaw returns once a running unit's processes go on.
func (m *Manager) Thaw(ctx context.Context, unit string) error {
	return wrap("thaw", unit, m.call(ctx, func(l *link) error { return l.calls.ThawUnit(ctx, unit) }))
}
