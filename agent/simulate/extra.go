package simulate

import (
	"time"

	"github.com/scalws/scalws/agent/internal/telemetry"
	"github.com/scalws/scalws/agent/internal/wire"
)

// extras are the snapshots between windows, for a policy that takes them.
type extras struct {
	sampler telemetry.Sampler
	// counters are those since the last, and next is when another is due.
	counters wire.Counters
	next     time.Duration
}

// nudge is the proxy's report of the first request after a lull.
func (m *model) nudge() {
	if m.scaling.Rules.Hold > 0 && !m.extras.sampler.Busy() {
		m.extras.next = m.now
	}
}

func (m *model) sample() {
	e := &m.extras
	e.sampler.Add(&e.counters, len(m.queue)+len(m.serving), len(m.queue))
	e.counters = wire.Counters{}
	m.decide(e.sampler.Snapshot())
	e.next = never
	if gap := e.sampler.Gap(m.fleet.target > max(m.scaling.Min, 1)); gap > 0 {
		e.next = m.now + gap
	}
}
