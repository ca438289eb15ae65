package app

import (
	"time"

	"github.com/scalws/scalws/agent/internal/pacing"
	"github.com/scalws/scalws/agent/internal/telemetry"
	"github.com/scalws/scalws/policy"
)

// readingGap for each slot spaces the readings of an app with very many, since each takes some files.
const readingGap = 4 * time.Millisecond

// cpu is the app's use of cores.
type cpu struct {
	readAt time.Time
	// window is what the open window has counted.
	window telemetry.CPU
}

// readCPU gives the window and the extra snapshots what the workers have done since the last reading.
func (a *App) readCPU() {
	added := a.workers.ReadCPU()
	if added.Span = a.loop.Now.Sub(a.cpu.readAt); !a.cpu.readAt.IsZero() {
		a.cpu.window.Add(added)
		a.extras.sampler.AddCPU(added)
		a.stretches.open.Ran, a.stretches.open.Waited = a.stretches.open.Ran+added.Ran, a.stretches.open.Waited+added.Waited
	}
	a.cpu.readAt = a.loop.Now
}

func (a *App) cpuIsDue() bool {
	return a.loop.Now.Sub(a.cpu.readAt) >= time.Duration(len(a.workers.Slots()))*readingGap
}

func (a *App) forgetCPU() {
	a.cpu = cpu{}
	a.loop.UseCores(0)
}

// measureCores adds the cores that the app can have. The host learns its use from the newest snapshots.
func (a *App) measureCores(s *policy.Snapshot, newest bool) {
	if s.CPUUsed != nil && newest {
		a.loop.UseCores(pacing.ServingCores(s))
	}
	if cores, known := a.loop.AvailableCores(); known {
		s.CPUAvailable = new(telemetry.Cores(cores))
	}
}
