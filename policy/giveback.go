package policy

import (
	"fmt"
	"time"
)

const (
	// Throughput is measured for measureTime and over measuredRequests, but for no longer than longestMeasure.
	measureTime      = 3 * time.Second
	measuredRequests = 20
	longestMeasure   = 30 * time.Second
	// These factors on the service time put a growth in doubt, unless it fell by the factor quicker.
	slower, muchSlower, quicker = 1.5, 3.0, 0.8
	// quickestFor is how long the lowest service time is remembered.
	quickestFor = 10 * time.Minute
	// Each step keeps two thirds of the busy workers. If they mattered, throughput falls well below sameThroughput.
	keptShare, sameThroughput = 2.0 / 3, 0.85
	// The wait before growth is tried again doubles from firstRetry to lastRetry.
	firstRetry, lastRetry = time.Minute, 8 * time.Minute
)

// GrowthState is the engine's memory of whether Demand's last growth helped.
//
// A backend that has turned slower looks just like one that serves a call at a time.
// So a growth in doubt is given back in steps, and only while throughput stays the same.
type GrowthState struct {
	// From is the target before the growth, or 0 if none is being judged.
	From int `json:"from,omitzero"`
	// FromServiceMs is the service time then. It is final once Completed, when a request has ended.
	FromServiceMs float64 `json:"from_service_ms,omitzero"`
	Completed     bool    `json:"completed,omitzero"`
	// Served requests have ended since MeasuredFrom, under the present target.
	MeasuredFrom time.Time `json:"measured_from,omitzero"`
	Served       int       `json:"served,omitzero"`
	// Peak is the target before the first step back, and Throughput its requests a second.
	// Enough is the lowest target that has matched it.
	Peak       int     `json:"peak,omitzero"`
	Throughput float64 `json:"throughput,omitzero"`
	Enough     int     `json:"enough,omitzero"`
	// Growth stops at Limit until LimitUntil, or until the service time is far from LimitServiceMs.
	Limit          int       `json:"limit,omitzero"`
	LimitUntil     time.Time `json:"limit_until,omitzero"`
	LimitServiceMs float64   `json:"limit_service_ms,omitzero"`
	// Retry is how long the last limit was set for.
	Retry time.Duration `json:"retry,omitzero"`
}

// judgesGrowth is false for a snapshot that does not count the requests served.
func (w *window) judgesGrowth() bool {
	d, ok := w.cfg.Policy.(Demand)
	return ok && w.cfg.Mode == Auto && w.s.Served != nil && !d.sizesByCPU(&w.s)
}

func (w *window) limitLeft() time.Duration {
	if g := &w.st.Hold.Growth; g.Limit > 0 && w.cfg.Mode == Auto && g.LimitUntil.After(w.s.Time) {
		return g.LimitUntil.Sub(w.s.Time)
	}
	return 0
}

// noteChange starts judging a growth, and drops the judgement once load has fallen by itself.
func (w *window) noteChange(r rule) {
	g := &w.st.Hold.Growth
	g.MeasuredFrom = time.Time{}
	switch {
	case w.limitLeft() > 0 && g.From == 0:
	case r == scaleDown || !w.judgesGrowth():
		*g = GrowthState{}
	case g.From > 0:
	case g.Retry > 0 && w.s.Time.Sub(g.LimitUntil) < firstRetry:
		*g = GrowthState{From: w.s.Target, FromServiceMs: w.s.ownServiceMs(), Retry: g.Retry}
	default:
		*g = GrowthState{From: w.s.Target, FromServiceMs: w.s.ownServiceMs()}
	}
}

// judgeGrowth reports whether it changed the target.
func (w *window) judgeGrowth() bool {
	g, service := &w.st.Hold.Growth, w.s.ownServiceMs()
	if !w.judgesGrowth() {
		return false
	}
	if h := &w.st.Hold; *w.s.Served > 0 && (service < h.QuickestMs || w.s.Time.Sub(h.QuickestAt) > quickestFor) {
		h.QuickestMs, h.QuickestAt = service, w.s.Time
	}
	if g.From == 0 {
		if w.limitLeft() > 0 && (service > 2*g.LimitServiceMs || service < g.LimitServiceMs/2) {
			*g = GrowthState{} // the backend has changed
		}
		return false
	}
	if g.Peak == 0 && (!g.Completed || w.cfg.MaxConcurrency > 0 && w.s.Ready <= g.From) {
		g.FromServiceMs, g.Completed = service, g.Completed || *w.s.Served > 0
	}
	throughput, measured := w.measureThroughput()
	switch {
	case !measured:
		return false
	case g.Peak == 0 && !w.inDoubt(throughput):
		*g = GrowthState{}
		return false
	case g.Peak == 0:
		g.Peak, g.Throughput = w.s.Target, throughput
	case throughput < sameThroughput*g.Throughput:
		w.endGiveBack()
		return false
	}
	g.Enough = w.s.Target
	fewer := max(int(keptShare*float64(min(w.s.Target, w.busyWorkers(throughput)))), g.From, w.cfg.floor())
	if fewer >= w.s.Target || orZero(w.s.CPUUsed) > float64(fewer)/2 || w.cooldownLeft(scaleDown) > 0 || w.suppressionLeft(scaleDown) > 0 {
		w.endGiveBack()
		return false
	}
	g.Limit, g.LimitUntil = fewer, w.s.Time.Add(2*longestMeasure)
	w.shrinkNow(fewer, fmt.Sprintf("Growth from %d to %d seems to have brought nothing: %s requests/s were served at its peak, and %s on %s. Fewer are tried.",
		g.From, g.Peak, number(g.Throughput), number(throughput), count(w.s.Target, "worker")))
	return true
}

// measureThroughput starts again after each result, and while workers come or go.
func (w *window) measureThroughput() (perSecond float64, measured bool) {
	g := &w.st.Hold.Growth
	if g.MeasuredFrom.IsZero() || w.s.Ready != w.s.Target {
		g.MeasuredFrom, g.Served = w.s.Time, 0
		return 0, false
	}
	g.Served += *w.s.Served
	elapsed := w.s.Time.Sub(g.MeasuredFrom)
	if elapsed < measureTime || g.Served < measuredRequests && elapsed < longestMeasure {
		return 0, false
	}
	g.MeasuredFrom = time.Time{}
	return float64(g.Served) / elapsed.Seconds(), true
}

func (w *window) busyWorkers(throughput float64) int {
	return ceil(throughput * w.s.ownServiceMs() / 1000 / float64(carried(w.cfg.TargetConcurrency, w.cfg.MaxConcurrency)))
}

func (w *window) inDoubt(throughput float64) bool {
	g := &w.st.Hold.Growth
	if g.FromServiceMs <= 0 || w.busyWorkers(throughput) <= g.From {
		return false
	}
	slowdown := w.s.ownServiceMs() / g.FromServiceMs
	if w.cfg.MaxConcurrency == 0 {
		// An uncapped worker passes every request on, so the backend's queue was there before the growth.
		return slowdown > quicker && (g.Retry > 0 || w.s.ownServiceMs() >= muchSlower*w.st.Hold.QuickestMs)
	}
	capacityBefore := float64(g.From*carried(w.cfg.TargetConcurrency, w.cfg.MaxConcurrency)) * 1000 / g.FromServiceMs
	return slowdown >= muchSlower || slowdown >= slower && throughput < slower*capacityBefore
}

// endGiveBack limits growth to what was enough, unless that is all of it.
func (w *window) endGiveBack() {
	g := w.st.Hold.Growth
	if g.Enough >= g.Peak {
		w.st.Hold.Growth = GrowthState{}
		return
	}
	retry := min(max(2*g.Retry, firstRetry), lastRetry)
	// A step too far is about to be undone, and the service time will rise with that.
	service := w.s.ownServiceMs()
	if w.cfg.MaxConcurrency > 0 {
		service *= float64(g.Enough) / float64(w.s.Target)
	}
	w.st.Hold.Growth = GrowthState{Limit: g.Enough, LimitUntil: w.s.Time.Add(retry), LimitServiceMs: service, Retry: retry}
	w.record("bottleneck", Advisory, w.old, fmt.Sprintf(
		"%d workers served %s requests/s, and no more than %d did, so the growth was given back. The likely cause is a backend that they share, "+
			"such as a database, a lock or an API, which serves only so many calls at a time. Growth is tried again in %s.",
		g.Peak, number(g.Throughput), g.Enough, duration(retry)))
}

func (w *window) describeLimit(now time.Time) string {
	g := &w.st.Hold.Growth
	if g.From > 0 {
		return fmt.Sprintf("Growth waits while it is measured whether %s serve as many requests as %d did.", count(g.Limit, "worker"), g.Peak)
	}
	return fmt.Sprintf("More than %s brought no more throughput, most likely because a backend that they share is the limit. Growth is tried again %s.",
		count(g.Limit, "worker"), w.after(w.limitLeft(), now))
}
