package host

import "time"

// An Alarm makes its owner reconcile again at the earliest deadline that the
// last reconciliation met. Its methods are called under the owner's lock.
type Alarm struct {
	timer *time.Timer
	at    time.Time
}

// NewAlarm takes the function that reconciles.
func NewAlarm(ring func()) *Alarm { return &Alarm{timer: time.AfterFunc(time.Hour, ring)} }

// Clear forgets all deadlines, at the start of a reconciliation.
func (a *Alarm) Clear(now time.Time) { a.at = now.Add(time.Hour) }

// Due reports whether a deadline has passed, and otherwise notes it.
func (a *Alarm) Due(now, deadline time.Time) bool {
	if !now.Before(deadline) {
		return true
	}
	if deadline.Before(a.at) {
		a.at = deadline
	}
	return false
}

// Set starts the wait, at the end of a reconciliation.
func (a *Alarm) Set(now time.Time) { a.timer.Reset(a.at.Sub(now)) }

// Stop ends the wait.
func (a *Alarm) Stop() { a.timer.Stop() }

// WindowEnded reports whether the window that closes at *end is over, and then
// opens the next. Ends are multiples of the interval, so that a cooldown of six
// windows never takes a seventh through jitter.
func (a *Alarm) WindowEnded(now time.Time, end *time.Time, interval time.Duration) bool {
	next := now.Truncate(interval).Add(interval)
	ended := !end.IsZero() && !now.Before(*end)
	*end = next
	a.Due(now, next)
	return ended
}
