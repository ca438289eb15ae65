//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/policy"
)

// timings gathers the simulator's inputs from a live app's status, which it must
// see at least once in each boot and each window.
type timings struct {
	booting map[string]time.Time
	// The times of boots and of service leave out waiting for a core, which the simulator adds itself.
	bootMs, bootCPUMs average

	window time.Time
	// Each window weighs as much as it has requests, so these are the figures under load.
	serviceMs, requestCPUMs, cores average
}

type average struct{ sum, weight float64 }

func (a *average) add(value, weight float64) { a.sum, a.weight = a.sum+value*weight, a.weight+weight }

func (a average) value() float64 { return a.sum / a.weight }

func (m *timings) observe(app admin.App) {
	booting := map[string]time.Time{}
	for _, slot := range app.Slots {
		began, seen := m.booting[slot.Unit]
		switch {
		case slot.State == admin.SlotStarting:
			booting[slot.Unit] = slot.Since
		case slot.State == admin.SlotReady && seen:
			if used, waited, err := slotCPU(slot.PID); err == nil {
				m.bootMs.add((slot.Since.Sub(began)-waited).Seconds()*1000, 1)
				m.bootCPUMs.add(used.Seconds()*1000, 1)
			}
		}
	}
	m.booting = booting
	if w := app.Window; w != nil && w.Time.After(m.window) {
		m.window = w.Time
		m.observeWindow(w)
	}
}

func (m *timings) observeWindow(w *policy.Snapshot) {
	if w.ServiceMs == 0 || w.RequestWaitMs == nil || w.RequestCPUMs == nil || w.CPUAvailable == nil {
		return
	}
	requests := float64(w.Requests)
	m.serviceMs.add(w.ServiceMs-*w.RequestWaitMs, requests)
	m.requestCPUMs.add(*w.RequestCPUMs, requests)
	m.cores.add(*w.CPUAvailable, requests)
}

// pause is how long to wait before the next look. It is short during a boot,
// since a slot's CPU soon includes that of requests.
func (m *timings) pause() time.Duration {
	if len(m.booting) > 0 {
		return 50 * time.Millisecond
	}
	return 200 * time.Millisecond
}

// flags are those of `scalwsctl simulate`. Forks are over between two looks, so they keep the simulator's own time.
func (m *timings) flags(boots bool) ([]string, error) {
	if boots && m.bootMs.weight == 0 || m.serviceMs.weight == 0 {
		return nil, fmt.Errorf("timed %g boots and %g requests with their CPU; the simulation needs one of each", m.bootMs.weight, m.serviceMs.weight)
	}
	boot, service := m.bootMs.value(), m.serviceMs.value()
	// Helper threads can use more CPU than the time that passes, but a simulated worker has one thread.
	flags := []string{
		fmt.Sprintf("--service-time=%.2fms", service), fmt.Sprintf("--request-cpu=%.2fms", min(m.requestCPUMs.value(), service)),
		fmt.Sprintf("--cores=%.2f", m.cores.value()),
	}
	if boots {
		flags = append(flags, fmt.Sprintf("--boot-time=%.0fms", boot), fmt.Sprintf("--boot-cpu=%.0fms", min(m.bootCPUMs.value(), boot)))
	}
	return flags, nil
}

// slotCPU is the CPU time of a process's cgroup so far, and how long the main threads in it have waited for a core.
func slotCPU(pid int) (used, waited time.Duration, err error) {
	cgroup := cgroupOf(pid)
	if cgroup == "" {
		return 0, 0, fmt.Errorf("process %d has ended", pid)
	}
	dir := filepath.Join("/sys/fs/cgroup", cgroup)
	stat, err := os.ReadFile(filepath.Join(dir, "cpu.stat"))
	if err != nil {
		return 0, 0, err
	}
	var micros int64
	if _, err := fmt.Sscanf(string(stat), "usage_usec %d", &micros); err != nil {
		return 0, 0, err
	}
	members, err := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	if err != nil {
		return 0, 0, err
	}
	for _, text := range strings.Fields(string(members)) {
		member, err := strconv.Atoi(text)
		if err != nil {
			return 0, 0, err
		}
		var running, waiting time.Duration
		if _, err := fmt.Sscan(procText(member, "schedstat"), &running, &waiting); err != nil {
			return 0, 0, err
		}
		waited += waiting
	}
	return time.Duration(micros) * time.Microsecond, waited, nil
}
