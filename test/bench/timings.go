//go:build bench

package bench

import (
	"time"

	"github.com/scalws/scalws/agent/admin"
)

// timings gathers an app's real boot and service times from its status, which it
// must see at least once in each boot and each window.
type timings struct {
	booting  map[string]time.Time
	boots    int
	bootTime time.Duration

	window    time.Time
	requests  int
	serviceMs float64
}

func newTimings() *timings { return &timings{booting: map[string]time.Time{}} }

func (m *timings) observe(app admin.App) {
	booting := map[string]time.Time{}
	for _, slot := range app.Slots {
		began, seen := m.booting[slot.Unit]
		switch {
		case slot.State == admin.SlotStarting && seen:
			booting[slot.Unit] = began
		case slot.State == admin.SlotStarting:
			booting[slot.Unit] = slot.Since
		case slot.State == admin.SlotReady && seen:
			m.boots++
			m.bootTime += slot.Since.Sub(began)
		}
	}
	m.booting = booting
	if w := app.Window; w != nil && w.Time.After(m.window) && w.ServiceMs > 0 {
		m.window = w.Time
		m.requests += w.Requests
		m.serviceMs += w.ServiceMs * float64(w.Requests)
	}
}

// boot is the mean time from a slot's start until it is ready.
func (m *timings) boot() time.Duration {
	return (m.bootTime / time.Duration(max(m.boots, 1))).Round(time.Millisecond)
}

// service is the mean time that a request occupies a worker.
func (m *timings) service() time.Duration {
	return time.Duration(m.serviceMs/float64(max(m.requests, 1))*1000) * time.Microsecond
}
