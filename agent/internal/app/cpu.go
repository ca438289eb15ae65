package app

import (
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/internal/capacity"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/pacing"
	"github.com/scalws/scalws/agent/internal/telemetry"
	"github.com/scalws/scalws/policy"
)

// readingCost spaces the readings of an app with very many workers, each of which takes some files.
const readingCost = 4 * time.Millisecond

// cpu is the app's use of cores, and its starts that wait for one.
type cpu struct {
	readAt time.Time
	// window is what the open window has counted.
	window telemetry.CPU
	// refused is set once a start has been told to wait in this reconciliation.
	refused bool
}

func (a *App) owner() capacity.Owner { return capacity.Owner{Tenant: a.cfg.Tenant, ID: a.id} }

// readCPU gives the window and the extra snapshots what the default runtime's workers have done.
func (a *App) readCPU(now time.Time) {
	added := telemetry.CPU{Span: now.Sub(a.cpu.readAt)}
	for _, s := range a.slots {
		if s.endpoint.Route == "" && (s.admitted || s.phase == draining) && s.process.ControlGroup != "" {
			added.Add(s.meter.Read(a.host.Machine, host.CgroupDir(s.process)))
		}
	}
	if !a.cpu.readAt.IsZero() {
		a.cpu.window.Add(added)
		a.extras.sampler.AddCPU(added)
	}
	a.cpu.readAt = now
}

func (a *App) readCPUIfDue(now time.Time) {
	if now.Sub(a.cpu.readAt) >= time.Duration(len(a.slots))*readingCost {
		a.readCPU(now)
	}
}

// measureCores completes a snapshot's CPU figures.
func (a *App) measureCores(s *policy.Snapshot) {
	if s.CPUUsed != nil && (s.Extra || !a.extras.sampler.Busy() || !a.takesExtras()) {
		a.host.Cores.Report(a.owner(), pacing.ServingCores(s))
	}
	if cores, known := a.host.Cores.Available(a.owner()); known {
		s.CPUAvailable = new(telemetry.Cores(cores))
	}
	s.WaitingStarts = a.waitingStarts()
}

// mayBoot asks for a turn. After one refusal it asks no more, so that the most urgent start stays in line.
func (a *App) mayBoot(s *slot) bool {
	urgency := capacity.Growing
	others := a.countSlots(func(other *slot) bool {
		return other != s && other.revision == s.revision && other.member() && other.phase != failed
	})
	if s.spare {
		urgency = capacity.Standby
	} else if others == 0 && (a.ready() == 0 || a.intent.Serving.find(s.revision) != nil) {
		urgency = capacity.Waking
	}
	a.cpu.refused = a.cpu.refused || !a.host.Boots.Admit(a.owner(), s.unit, urgency, func() { a.do(func() {}) })
	return !a.cpu.refused
}

// booted ends what a start was promised.
func (a *App) booted(s *slot) {
	a.tenant.Booted(s.unit)
	a.host.Boots.Done(s.unit, s.phase == ready)
}

func (a *App) waitingStarts() int {
	if !a.cpu.refused || a.halted() {
		return 0
	}
	id := a.intent.Serving[0].ID
	return max(a.wanted(id)-a.countSlots(func(s *slot) bool { return s.revision == id && s.member() }), 0)
}

func (a *App) explainBoots() []string {
	if !a.cpu.refused {
		return nil
	}
	return []string{fmt.Sprintf("A start waits for its turn, with %d of the target's workers yet to begin: no more boot at once than the host has free cores for.", a.waitingStarts())}
}
