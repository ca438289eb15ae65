// Package history keeps each app's and pool's latest windows in memory, for charts.
package history

import (
	"slices"
	"sync"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/policy"
)

// A History is safe for concurrent use.
type History struct {
	mu      sync.Mutex
	windows map[string][]admin.Point
}

// Add takes a window.
func (h *History) Add(s *policy.Snapshot) {
	point := admin.Point{
		Time: s.Time, Requests: int32(s.Requests), ErrorRatio: float32(s.ErrorRatio), P50Ms: float32(s.P50Ms), P95Ms: float32(s.P95Ms),
		InFlight: float32(s.InFlight), Ready: int32(s.Ready), Target: int32(s.Target),
	}
	if s.Pool != nil {
		point.Ready = int32(s.Active)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.windows == nil {
		h.windows = map[string][]admin.Point{}
	}
	points := h.windows[s.App]
	h.windows[s.App] = append(slices.Delete(points, 0, len(points)/admin.HistoryLength), point)
}

// Last returns up to n windows of one app or pool, or with "" of each.
func (h *History) Last(only string, n int) admin.History {
	h.mu.Lock()
	defer h.mu.Unlock()
	history := admin.History{Windows: map[string][]admin.Point{}}
	for id, points := range h.windows {
		if only == "" || id == only {
			history.Windows[id] = slices.Clone(points[max(len(points)-n, 0):])
		}
	}
	return history
}

// Forget drops the windows of an app or pool that is gone.
func (h *History) Forget(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.windows, id)
}
