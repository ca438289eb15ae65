package app

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/cgroupfs"
	"github.com/scalws/scalws/policy"
)

const (
	wearCheck = 500 * time.Millisecond
	// A worker that outgrows max_memory within youth suggests a limit that is too
	// low, so its replacement gets a respite, which doubles each time.
	youth        = time.Minute
	firstRespite = 5 * time.Second
	maxRespite   = 10 * time.Minute

	mebibyte = 1 << 20
)

// wear is how near a slot's present process is to max_requests and max_memory.
type wear struct {
	// requests were counted by the proxy with this incarnation.
	incarnation string
	requests    uint64

	checked     time.Time
	memoryBytes uint64
	// fitted is set once the worker has been seen within max_memory.
	fitted bool
	// respite is how long after its launch max_memory leaves the worker alone, and spared whether it does so now.
	respite time.Duration
	spared  bool
}

// countRequests carries the count over from one proxy to the next.
func (s *slot) countRequests(incarnation string, requests uint64) {
	if incarnation != s.wear.incarnation {
		s.endpoint.EarlierRequests += s.wear.requests
	}
	s.wear.incarnation, s.wear.requests = incarnation, requests
}

func (s *slot) requests() uint64 { return s.endpoint.EarlierRequests + s.wear.requests }

func (a *App) outgoingSlot(revision string) *slot {
	if i := slices.IndexFunc(a.slots, func(s *slot) bool { return s.revision == revision && s.outgoing }); i >= 0 {
		return a.slots[i]
	}
	return nil
}

// recycle marks the most worn worker as outgoing, which makes resize start its replacement.
func (a *App) recycle(now time.Time) {
	a.checkWear(now)
	if a.intent.Pending != nil || slices.ContainsFunc(a.slots, func(s *slot) bool { return s.outgoing }) {
		return
	}
	var largest, busiest *slot
	limits := &a.cfg.Workers
	for _, s := range a.slots {
		if s.phase != ready || !s.admitted || a.intent.Serving.find(s.revision) == nil {
			continue
		}
		if a.overMemory(s) && !s.wear.spared && (largest == nil || s.wear.memoryBytes > largest.wear.memoryBytes) {
			largest = s
		}
		if limits.MaxRequests > 0 && s.requests() >= uint64(limits.MaxRequests) && (busiest == nil || s.requests() > busiest.requests()) {
			busiest = s
		}
	}
	switch {
	case largest != nil:
		a.relieve(largest, a.memoryUse(largest), nextRespite(largest.wear.respite, now.Sub(largest.launched)))
	case busiest != nil:
		a.relieve(busiest, fmt.Sprintf("has had %d requests, and workers.max_requests is %d", busiest.requests(), limits.MaxRequests), 0)
	}
}

// relieve leaves in s the respite that its replacement inherits.
func (a *App) relieve(s *slot, cause string, respite time.Duration) {
	s.outgoing, s.wear.respite, s.detail = true, respite, "is recycled: it "+cause
	a.audit("recycle", policy.Applied, "", fmt.Sprintf("%s %s. It serves until its replacement is ready.", s.unit, cause))
}

func nextRespite(last, age time.Duration) time.Duration {
	if age > last+youth {
		return 0
	}
	return min(max(2*last, firstRespite), maxRespite)
}

// checkWear measures each worker as it turns ready, and then all of them at the same ticks.
func (a *App) checkWear(now time.Time) {
	limits, tick := &a.cfg.Workers, now.Truncate(wearCheck)
	if limits.MaxRequests > 0 || limits.MaxMemoryBytes > 0 {
		a.due(now, tick.Add(wearCheck))
	}
	checked := false
	for _, s := range a.slots {
		if s.phase == ready && !s.outgoing && !s.wear.checked.Equal(tick) {
			s.wear.checked, checked = tick, true
			a.checkMemory(s, now)
		}
	}
	if checked && limits.MaxRequests > 0 && a.front.conn != nil {
		a.poll()
	}
}

func (a *App) checkMemory(s *slot, now time.Time) {
	w := &s.wear
	wasSpared := w.spared
	w.memoryBytes, w.spared = 0, false
	if a.cfg.Workers.MaxMemoryBytes == 0 || s.process.ControlGroup == "" {
		return
	}
	bytes, err := memoryBytes(host.CgroupDir(s.process))
	if err != nil {
		return // the worker is going, which systemd will tell
	}
	w.memoryBytes = bytes
	if !a.overMemory(s) {
		w.fitted = true
		return
	}
	if !w.fitted {
		w.respite = max(w.respite, youth)
	}
	w.spared = now.Sub(s.launched) < w.respite
	if w.spared && !wasSpared {
		a.audit("recycle", policy.Blocked, "", fmt.Sprintf(
			"%s %s, so soon after its start that a new worker would do no better. It is kept until it is %v old; raise the limit.",
			s.unit, a.memoryUse(s), w.respite))
	}
}

func (a *App) overMemory(s *slot) bool {
	limit := a.cfg.Workers.MaxMemoryBytes
	return limit > 0 && s.wear.memoryBytes > limit
}

func (a *App) memoryUse(s *slot) string {
	return fmt.Sprintf("uses %.1f MiB, and workers.max_memory is %.1f MiB",
		float64(s.wear.memoryBytes)/mebibyte, float64(a.cfg.Workers.MaxMemoryBytes)/mebibyte)
}

// memoryBytes also works under a user manager that was given no memory controller.
func memoryBytes(dir string) (uint64, error) {
	m, err := cgroupfs.ReadMemory(dir)
	if errors.Is(err, cgroupfs.ErrNoController) {
		return cgroupfs.ResidentBytes(dir)
	}
	return m.WorkingSetBytes(), err
}
