package app

import (
	"fmt"
	"syscall"

	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/cgroupfs"
	"github.com/scalws/scalws/policy"
)

// exitCause tells an OOM kill from any other SIGKILL, which systemd does not under OOMPolicy=continue.
func (a *App) exitCause(s *slot) string {
	if s.process.ExitSignal && s.process.ExitStatus == int(syscall.SIGKILL) && a.noteOOMKills(s, 1) {
		return "was killed for lack of memory"
	}
	return s.process.Exit()
}

// findOOMKills notices children that were killed in slots that live on.
func (a *App) findOOMKills() {
	total := a.tenant.OOMKills()
	if total == a.window.tenantKills {
		return
	}
	a.window.tenantKills = total
	for _, s := range a.slots {
		if m, err := cgroupfs.ReadMemory(host.CgroupDir(s.process)); s.process.Running() && err == nil && m.OOMKills > s.oomKills {
			a.noteOOMKills(s, m.OOMKills-s.oomKills)
			s.oomKills = m.OOMKills
		}
	}
}

func (a *App) noteOOMKills(s *slot, most uint64) bool {
	n := a.tenant.ClaimOOMKills(most)
	if n == 0 {
		return false
	}
	a.intent.OOMKills += n
	a.saveSoon()
	a.audit("oom_kill", policy.Failed, "", fmt.Sprintf(
		"The kernel's OOM killer ended %d of the processes in %s, which makes %d for this app; raise limits.memory, or set workers.max_memory.",
		n, s.unit, a.intent.OOMKills))
	return true
}
