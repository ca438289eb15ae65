package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/atomicfile"
	"github.com/scalws/scalws/agent/internal/link"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/wire"
)

func (a *App) openControl() (err error) {
	f := &a.front
	if f.control != nil && f.controlUID == a.account.UID {
		return nil
	}
	if f.control != nil {
		f.outdated = true // the tenant has a new user
		a.closeControl()
	}
	dir := a.host.ControlDir(a.id)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	f.controlUID = a.account.UID
	f.control, err = link.Listen(filepath.Join(dir, wire.SocketFile), a.account.UID, proxyHandler{a})
	return err
}

func (a *App) closeControl() {
	if a.front.control != nil {
		a.front.control.Close()
		a.front.control = nil
	}
}

// publish gives the proxy a new plan, if anything in it has changed.
func (a *App) publish() {
	if !a.running {
		return
	}
	f, cfg := &a.front, a.cfg
	plan := wire.Plan{
		Version: wire.Version, Seq: f.plan.Seq, App: a.id,
		TrustedProxies: cfg.TrustedProxies, QueueSize: cfg.Queue.Size, QueueTimeout: cfg.Queue.Timeout,
		ResponseTimeout: cfg.ResponseTimeout, StopTimeout: cfg.Workers.StopTimeout, Affinity: wire.Affinity(cfg.Workers.Affinity),
		Nudge: a.takesExtras(), Asleep: !a.needsProxy(),
		HealthPath: cfg.HealthPath, Drained: a.host.Drained.Load(), AccessLog: cfg.AccessLog,
	}
	plan.Dormant = a.dormant(time.Now()) && cfg.HealthPath != ""
	if a.maySleep() {
		plan.SleepAfter = cfg.Workers.IdleTimeout
	}
	for _, rev := range a.intent.Serving {
		plan.Routes = append(plan.Routes, wire.Route{
			Path: rev.Route, Root: rev.Root(), Deny: rev.Runtime.PHP.Deny, ClientOnly: rev.Runtime.Type == config.Python,
			NeedsLength: rev.Runtime.Python.Interface == config.WSGI,
		})
	}
	current := a.current()
	for _, s := range a.slots {
		if s.role() != "" && s.endpoint.Address != "" {
			if rev := current.find(s.revision); rev != nil {
				s.endpoint.MaxConcurrency = a.capacity(rev)
			}
			e := s.endpoint
			e.Role = s.role()
			plan.Slots = append(plan.Slots, e)
		}
	}
	if samePlan(plan, f.plan) {
		return
	}
	plan.Seq++
	f.plan, f.planError = plan, ""
	text, err := json.Marshal(plan)
	if err == nil {
		err = atomicfile.Write(filepath.Join(a.host.ControlDir(a.id), wire.PlanFile), text, 0o644)
	}
	if err != nil {
		f.planError = fmt.Sprintf("The rotation cannot be saved, so the proxy would restart with an old one: %v.", err)
	}
	if f.conn != nil {
		f.conn.Send(wire.Order{Plan: &plan})
	}
}

// capacity is how many requests a slot is given at once, or 0 for any number.
func (a *App) capacity(rev *runtimes.Revision) int {
	perWorker := rev.Runtime.Capacity()
	// The workers section describes the configured default runtime, and no other kind.
	if rev.Route == "" && perWorker == a.cfg.Runtime.Capacity() {
		perWorker = a.cfg.Workers.MaxConcurrency
	}
	return perWorker * rev.Runtime.WorkersPerSlot()
}

func samePlan(x, y wire.Plan) bool {
	// Reflection over many slots would be most of the cost of reconciling.
	sameSlots := slices.Equal(x.Slots, y.Slots)
	x.Slots, y.Slots = nil, nil
	return sameSlots && reflect.DeepEqual(x, y)
}

// slotReport returns what the proxy says of the slot's present process.
func (a *App) slotReport(s *slot) (wire.SlotReport, bool) {
	report, ok := a.front.slots[s.endpoint.Name]
	if !ok || report.Epoch != s.endpoint.Epoch {
		return wire.SlotReport{}, false
	}
	return report, true
}

// active counts the slot's requests, of whichever process.
func (a *App) active(s *slot) int { return a.front.slots[s.endpoint.Name].Active }

// proxyHandler keeps link.Handler out of App's own methods.
type proxyHandler struct{ *App }

func (h proxyHandler) IsProxy(pid int) bool {
	ctx, cancel := context.WithTimeout(h.ctx, jobTimeout)
	defer cancel()
	state, err := h.host.Manager.State(ctx, h.front.proxy.name)
	return err == nil && state.PID == pid
}

func (h proxyHandler) Reported(c *link.Conn, r wire.Report) {
	h.do(func() {
		f := &h.front
		if f.conn != c {
			f.conn = c
			f.outdated = f.outdated || h.replacedBinary(c.PID)
			if plan := f.plan; plan.Version != 0 {
				c.Send(wire.Order{Plan: &plan})
			}
			h.resumeWindow()
		}
		now := time.Now()
		h.noteTraffic(&f.report, &r, now)
		f.report = r
		f.slots = make(map[string]wire.SlotReport, len(r.Slots))
		for _, s := range r.Slots {
			f.slots[s.Name] = s
		}
		h.noteActivity(r, now)
		h.reported(r, now)
	})
}

func (h proxyHandler) Lost(c *link.Conn, err error) {
	h.do(func() {
		if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) && !errors.Is(err, syscall.ECONNRESET) {
			h.logf("dropped the proxy's connection: %v", err)
		}
		if h.front.conn == c {
			h.front.conn, h.front.slots, h.front.report = nil, nil, wire.Report{}
			h.observeFront()
		}
	})
}

// replacedBinary is how an upgrade reaches the proxies.
func (a *App) replacedBinary(pid int) bool {
	running, runningErr := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	installed, installedErr := os.Stat(a.host.Proxy)
	return runningErr == nil && installedErr == nil && !os.SameFile(running, installed)
}
