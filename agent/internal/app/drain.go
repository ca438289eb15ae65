package app

import (
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/internal/wire"
)

// traffic is what a drain of the host needs to know of the app's requests.
type traffic struct {
	// busyAt is the last report that showed a request, and heardAt the last of all.
	busyAt, heardAt time.Time
}

func (a *App) noteTraffic(r *wire.Report) {
	t := &a.traffic
	if t.heardAt = a.loop.Now; r.Open > 0 || r.Ended != a.front.Report().Ended {
		t.busyAt = a.loop.Now
	}
}

// NotFollowing publishes the host's drain, and says what keeps the proxy from following it, or "".
func (a *App) NotFollowing() (why string) {
	a.loop.Do(func() {})
	a.loop.Locked(func() { why = a.front.NotFollowing() })
	return why
}

// Busy says why the app has not been without requests for quiet, counted from since at
// the earliest, or "". Each call asks the proxy for the news that the next one goes by.
func (a *App) Busy(since time.Time, quiet time.Duration) (why string) {
	a.loop.Locked(func() {
		t, knownUntil := &a.traffic, a.loop.Now
		if a.front.Connected() {
			knownUntil = t.heardAt
			a.front.Poll()
		}
		switch why = a.front.NotFollowing(); {
		case why != "":
		case a.front.Report().Open > 0:
			why = fmt.Sprintf("%d in flight", a.front.Report().Open)
		case t.busyAt.After(since) && knownUntil.Sub(t.busyAt) < quiet:
			why = "requests still come"
		case knownUntil.Sub(since) < quiet:
			why = fmt.Sprintf("not yet known to be quiet for %v", quiet)
		}
	})
	return why
}
