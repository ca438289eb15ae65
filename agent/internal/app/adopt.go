package app

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/units"
)

// Adopt takes over what an earlier agent left: the app's unit files, and the states of
// its units that are not inactive. The last plan says what each slot was doing.
func (a *App) Adopt(files []string, live map[string]units.State) {
	planned := map[string]wire.Slot{}
	var plan wire.Plan
	if text, err := os.ReadFile(filepath.Join(a.host.ControlDir(a.id), wire.PlanFile)); err == nil && json.Unmarshal(text, &plan) == nil {
		for _, s := range plan.Slots {
			planned[s.Name] = s
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range files {
		if ref, ok := units.ParseName(name); ok && ref.Revision != "" {
			a.installed[ref.Revision] = true
		}
	}
	now := time.Now()
	for unit, state := range live {
		ref, _ := units.ParseName(unit)
		a.adoptSlot(unit, planned[ref.Revision+"@"+ref.Instance], state, now)
	}
}

func (a *App) adoptSlot(unit string, planned wire.Slot, state units.State, now time.Time) {
	ref, _ := units.ParseName(unit)
	number, err := strconv.Atoi(ref.Instance)
	if err != nil || ref.Proxy {
		return
	}
	s := a.newSlot(ref.Revision, number)
	if s.unit != unit {
		return
	}
	s.process, s.launched = state, now
	a.addSlot(s)
	if state.ControlGroup != "" {
		a.tenant.Locate(host.CgroupDir(state))
	}
	// A pending job may be the last agent's stop, which would cut new requests short.
	if planned.Role == "" || !state.Running() || state.Job {
		s.enter(stopping, now)
		return
	}
	s.endpoint = planned
	if planned.Network == config.TCP {
		a.host.Ports.Keep(planned.Address)
	}
	switch planned.Role {
	case wire.Serve:
		s.enter(ready, now)
		s.admitted = true
	case wire.Standby:
		// One that runs was thawed as the last agent left, or restarted since: a probe will tell.
		if a.awaitProbe(s, now); host.Frozen(state) {
			s.enter(standby, now)
			s.frozen, s.reclaim = true, host.Reclaim(a.ctx, state)
		}
		s.spare = true
	case wire.Drain:
		s.enter(draining, now)
		s.drainPlan, s.resumable = a.front.plan.Seq+1, true
	default:
		s.enter(starting, now)
	}
}
