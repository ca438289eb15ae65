package app

import (
	"cmp"
	"math"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/slot"
	"github.com/scalws/scalws/agent/internal/workers"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// The averages are over about so many of the latest requests and boots.
const averagedRequests, averagedBoots = 10_000, 4

// costs are saved, since an agent that adopts its workers sees no boot, and a sleeping app has no memory to read.
type costs struct {
	admin.Costs
	Requests float64 `json:"requests,omitempty"`
}

// approach moves an average by a share of its distance to a value. One that is unknown takes the value.
func approach(average *float64, value, share float64) {
	if *average == 0 {
		share = 1
	}
	*average = math.Round((*average+share*(value-*average))*1000) / 1000
}

func (c *costs) addWindow(s *policy.Snapshot, served uint64) {
	if served == 0 {
		return
	}
	c.Requests = min(c.Requests, averagedRequests) + float64(served)
	share, service := float64(served)/c.Requests, s.ServiceMs
	if s.RequestCPUMs != nil && s.RequestWaitMs != nil && s.CPUAvailable != nil {
		service = max(service-*s.RequestWaitMs, *s.RequestCPUMs)
		approach(&c.RequestCPUMs, *s.RequestCPUMs, share)
		approach(&c.Cores, *s.CPUAvailable, share)
	}
	approach(&c.ServiceMs, service, share)
}

func (a *App) booted(s *workers.Slot, took, ran time.Duration) {
	c, milliseconds := &a.intent.Costs, func(d time.Duration) float64 { return d.Seconds() * 1000 }
	switch ref, _ := units.ParseName(s.Unit); {
	case s.Route != "":
	case s.Forked():
		approach(&c.ForkMs, milliseconds(took), 1.0/averagedBoots)
	default:
		approach(&c.BootMs, milliseconds(took), 1.0/averagedBoots)
		approach(&c.BootCPUMs, milliseconds(ran), 1.0/averagedBoots)
		if own, _, err := a.loop.Host.Kernel.Footprint(s.Cgroup()); err == nil && !ref.ForkTemplate && c.WorkerBytes == 0 {
			c.WorkerBytes = own
		}
	}
}

// Costs locks, and reads the workers' memory as it is now.
func (a *App) Costs() (costs admin.Costs) {
	var serving, frozen, templates []string
	a.loop.Locked(func() {
		costs = a.intent.Costs.Costs
		costs.Unforkable = len(a.templates.Refusals()) > 0
		for _, s := range a.workers.Slots() {
			if s.Route == "" && s.InRotation() {
				serving = append(serving, s.Cgroup())
			} else if s.Phase == slot.Frozen {
				frozen = append(frozen, s.Cgroup())
			}
		}
		for _, s := range a.templates.Slots() {
			templates = append(templates, s.Cgroup())
		}
	})
	var shared uint64
	meanOwn := func(cgroups []string) uint64 {
		var sum, read uint64
		for _, cgroup := range cgroups {
			if own, all, err := a.loop.Host.Kernel.Footprint(cgroup); err == nil {
				sum, read, shared = sum+own, read+1, shared+all-min(own, all)
			}
		}
		return sum / max(read, 1)
	}
	worker, standby, template := meanOwn(serving), meanOwn(frozen), meanOwn(templates)
	costs.WorkerBytes, costs.StandbyBytes, costs.SharedBytes = cmp.Or(worker, costs.WorkerBytes), standby, shared+template
	return costs
}
