package app

import (
	"fmt"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/internal/wire"
)

// balanced is what a balancer in front of the host, and a drain, need to know of the app.
type balanced struct {
	// dormant is set from sleep until the wake has succeeded or failed, at the latest at wakeBy.
	dormant bool
	wakeBy  time.Time
	// busy is the last report that showed a request, and heard the last of all.
	busy, heard time.Time
}

// dormant apps pass health checks with no worker.
func (a *App) dormant(now time.Time) bool {
	b := &a.balanced
	switch {
	case a.intent.Target == 0:
		b.dormant, b.wakeBy = true, time.Time{}
	case b.dormant:
		if b.wakeBy.IsZero() {
			b.wakeBy = now.Add(a.cfg.Workers.StartTimeout)
		}
		failed := slices.ContainsFunc(a.slots, func(s *slot) bool { return s.failures > 0 && s.revision == a.intent.Serving[0].ID })
		b.dormant = a.ready() == 0 && !failed && !a.due(now, b.wakeBy)
	}
	return b.dormant
}

func (a *App) noteTraffic(last, r *wire.Report, now time.Time) {
	b := &a.balanced
	if b.heard = now; r.Open > 0 || r.Ended != last.Ended {
		b.busy = now
	}
}

// Unsettled publishes the host's drain, and says what keeps the proxy from following it, or "".
func (a *App) Unsettled() (why string) {
	a.do(func() { a.publish(); why = a.unsettled() })
	return why
}

func (a *App) unsettled() string {
	switch f := &a.front; {
	case f.conn != nil && f.report.Plan != f.plan.Seq, f.conn == nil && (!f.proxy.known || !f.proxy.state.Down()):
		return "its proxy does not answer"
	case f.conn == nil && f.planError != "":
		return "its plan cannot be saved"
	}
	return ""
}

// Busy says why the app has not been without requests for quiet, counted from since at
// the earliest, or "". Each call asks the proxy for the news that the next one goes by.
func (a *App) Busy(since time.Time, quiet time.Duration) (why string) {
	a.do(func() {
		b, f, known := &a.balanced, &a.front, time.Now()
		if f.conn != nil {
			known = b.heard
			a.poll()
		}
		switch why = a.unsettled(); {
		case why != "":
		case f.report.Open > 0:
			why = fmt.Sprintf("%d in flight", f.report.Open)
		case b.busy.After(since) && known.Sub(b.busy) < quiet:
			why = "requests still come"
		case known.Sub(since) < quiet:
			why = fmt.Sprintf("not yet known to be quiet for %v", quiet)
		}
	})
	return why
}
