package proxy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/internal/wire"
)

// noPlan is in force until the first plan is read.
var noPlan = wire.Plan{QueueSize: 1024, QueueTimeout: 30 * time.Second, ResponseTimeout: time.Minute, StopTimeout: 30 * time.Second}

func (b *balancer) settings() *wire.Plan { return b.plan.Load() }

// apply puts plan in force. Once it returns, no slot outside the rotation is given a request.
func (b *balancer) apply(plan wire.Plan) error {
	if plan.Version != wire.Version {
		return fmt.Errorf("protocol version %d, want %d", plan.Version, wire.Version)
	}
	plan.QueueTimeout = cmp.Or(plan.QueueTimeout, noPlan.QueueTimeout)
	plan.ResponseTimeout = cmp.Or(plan.ResponseTimeout, noPlan.ResponseTimeout)

	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.meter.advance()
	last := b.plan.Swap(&plan)
	first := last == &noPlan
	if !slices.EqualFunc(last.Routes, plan.Routes, func(x, y wire.Route) bool { return x.Path == y.Path }) {
		b.reroute()
	}
	previous := make(map[string]*slot, len(b.slots))
	for _, s := range b.slots {
		previous[s.spec.Name] = s
	}
	b.slots = nil
	b.emptyRotations()
	for i := range plan.Slots {
		spec := &plan.Slots[i]
		s := previous[spec.Name]
		if s != nil && s.spec.Epoch == spec.Epoch && s.spec.Network == spec.Network && s.spec.Address == spec.Address {
			delete(previous, spec.Name)
		} else {
			// An earlier proxy found the rotation ready. Probing it again would delay every request.
			s = b.newSlot(spec, first && spec.Role == wire.Serve || spec.Role == wire.Drain || spec.Role == wire.Standby, now)
		}
		b.assign(s, spec, now)
	}
	for _, s := range previous {
		b.drop(s, now)
	}
	b.forgetUnusedNames()
	for _, l := range b.lanes {
		slices.SortStableFunc(l.rotation, func(x, y *slot) int { return cmp.Compare(x.spec.Number, y.spec.Number) })
	}
	b.dispatch(now)
	signal(b.replanned)
	return nil
}

func (b *balancer) newSlot(spec *wire.Slot, healthy bool, now time.Duration) *slot {
	if b.active[spec.Name] == nil {
		b.active[spec.Name] = new(int)
	}
	s := &slot{token: token(spec.Name), active: b.active[spec.Name], health: wire.Unready, downSince: now}
	if healthy {
		s.health, s.booted, s.wasHealthy = wire.Healthy, true, true
	}
	return s
}

func (b *balancer) assign(s *slot, spec *wire.Slot, now time.Duration) {
	wasWatched := s.spec != nil && s.watched()
	s.spec = spec
	b.slots = append(b.slots, s)
	if spec.Role == wire.Serve {
		l := b.lane(spec.Route)
		l.rotation = append(l.rotation, s)
	}
	switch {
	case !s.watched():
		s.leaveAlone(now)
	case wasWatched:
	case s.health == wire.Healthy:
		s.lastAnswer = now
		b.checkAfter(s, b.silence)
	default:
		s.downSince = now
		b.probeSoon(s, now)
	}
}

func (b *balancer) drop(s *slot, now time.Duration) {
	s.dropped = true
	s.leaveAlone(now)
}

// leaveAlone ends all contact but for running requests, so the worker may be stopped or frozen.
func (s *slot) leaveAlone(now time.Duration) {
	s.closeIdle(now)
	s.probeDue = false
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.cancelProbe != nil {
		s.cancelProbe()
	}
}

func (b *balancer) forgetUnusedNames() {
	planned := make(map[string]bool, len(b.slots))
	for _, s := range b.slots {
		planned[s.spec.Name] = true
	}
	maps.DeleteFunc(b.active, func(name string, active *int) bool { return !planned[name] && *active == 0 })
}

func (b *balancer) report() wire.Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	report := b.meter.report()
	report.Plan = b.settings().Seq
	report.Slots = make([]wire.SlotReport, len(b.slots))
	for i, s := range b.slots {
		report.Slots[i] = wire.SlotReport{
			Name: s.spec.Name, Epoch: s.spec.Epoch, Health: s.health, Detail: s.detail,
			Active: *s.active, Requests: s.requests, BootStatus: s.bootStatus, Concurrency: s.concurrency,
		}
	}
	return report
}

// close ends the probes and idle connections.
func (b *balancer) close() {
	b.mu.Lock()
	now := b.meter.advance()
	for _, s := range b.slots {
		b.drop(s, now)
	}
	b.emptyRotations()
	b.mu.Unlock()
	b.probes.Wait()
}
