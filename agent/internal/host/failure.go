package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scalws/scalws/units"
)

// A UnitError is a failure that the unit's own log may explain.
type UnitError struct {
	Err   error
	Unit  string
	Since time.Time
}

func (e *UnitError) Error() string { return e.Err.Error() }
func (e *UnitError) Unwrap() error { return e.Err }

const (
	logLines = 15
	// journald may still be reading a worker's output when systemd reports its exit.
	logPause = 100 * time.Millisecond
	logTries = 10
)

// lastLog reads until two readings agree.
func (h *Host) lastLog(ctx context.Context, id string, failure *UnitError) (lines []string, err error) {
	for range logTries {
		before := lines
		lines, err = units.LastLog(ctx, h.User, failure.Unit, failure.Since, logLines)
		if err == nil && len(lines) == 0 && h.User {
			lines, err = units.StrayLog(ctx, id, failure.Since, logLines)
		}
		if err != nil || len(lines) > 0 && slices.Equal(lines, before) {
			break
		}
		time.Sleep(logPause)
	}
	return lines, err
}

// WithLog adds the log to a UnitError of an app or pool. It runs journalctl, so it is left to whoever waits, outside the lock.
func (h *Host) WithLog(ctx context.Context, id string, err error) error {
	failure, ok := errors.AsType[*UnitError](err)
	if !ok {
		return err
	}
	lines, logErr := h.lastLog(ctx, id, failure)
	switch {
	case logErr != nil:
		return fmt.Errorf("%w\nIts log could not be read: %w", err, logErr)
	case len(lines) == 0:
		return fmt.Errorf("%w\n%s logged nothing", err, failure.Unit)
	default:
		return fmt.Errorf("%w\nThe last lines from %s:\n  %s", err, failure.Unit, strings.Join(lines, "\n  "))
	}
}
