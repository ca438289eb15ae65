package units

import (
	"context"
	"errors"
	"fmt"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
)

// freezerReplyTimeout ends the wait for a reply that a daemon-reload has made systemd forget.
const freezerReplyTimeout = time.Second

// A freezerAction is a freeze or a thaw, and the values of FreezerState that it leads through.
type freezerAction struct {
	ask               func(c *systemd.Conn, ctx context.Context, unit string) error
	underWay, outcome string
}

var (
	freezeAction = freezerAction{(*systemd.Conn).FreezeUnit, "freezing", "frozen"}
	thawAction   = freezerAction{(*systemd.Conn).ThawUnit, "thawing", "running"}
)

// Freeze returns once systemd has frozen a running unit's processes. It fails while the unit has a job.
//
// systemd 257 cannot start or stop a unit that was killed while frozen in this way,
// so scalws itself freezes with package cgroupfs.
func (m *Manager) Freeze(ctx context.Context, unit string) error {
	return wrap("freeze", unit, m.runFreezer(ctx, unit, freezeAction))
}

// Thaw undoes Freeze, and returns once a running unit's processes go on.
func (m *Manager) Thaw(ctx context.Context, unit string) error {
	return wrap("thaw", unit, m.runFreezer(ctx, unit, thawAction))
}

// runFreezer watches the unit's state for the outcome if no reply comes.
func (m *Manager) runFreezer(ctx context.Context, unit string, action freezerAction) error {
	if err := m.askFreezer(ctx, unit, action); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		return err
	}
	for retry := new(backoff); ; {
		state, err := m.state(ctx, unit)
		switch {
		case err != nil:
			return err
		case !state.Running():
			return fmt.Errorf("the unit is %s (%s)", state.Active, state.Sub)
		case state.Freezer == action.outcome:
			return nil
		case state.Freezer != action.underWay:
			return fmt.Errorf("the unit's freezer is %s", state.Freezer)
		}
		if err := retry.wait(ctx); err != nil {
			return err
		}
	}
}

func (m *Manager) askFreezer(ctx context.Context, unit string, action freezerAction) error {
	return m.call(ctx, func(l *link) error {
		ctx, cancel := context.WithTimeout(ctx, freezerReplyTimeout)
		defer cancel()
		return action.ask(l.calls, ctx, unit)
	})
}

// thawToStop thaws a unit that systemd itself froze, since version 257 refuses to stop one.
// It reports no fault: the stop that follows does, if it matters.
func (m *Manager) thawToStop(ctx context.Context, unit string) {
	if state, err := m.state(ctx, unit); err == nil && state.FrozenBySystemd() {
		_ = m.askFreezer(ctx, unit, thawAction)
	}
}
