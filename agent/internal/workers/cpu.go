package workers

import (
	"github.com/scalws/scalws/agent/internal/slot"
	"github.com/scalws/scalws/agent/internal/telemetry"
)

// ReadCPU returns what the default runtime's workers have done since the last call, without their boots.
// The caller sets its Span.
func (set *Set) ReadCPU() (added telemetry.CPU) {
	for _, s := range set.slots {
		if s.Route == "" && (s.InRotation() || s.Phase == slot.Draining) && s.Process.ControlGroup != "" {
			added.Add(s.meter.Read(set.loop.Host.Kernel, s.cgroup))
		}
	}
	return added
}
