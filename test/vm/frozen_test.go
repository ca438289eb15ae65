//go:build vm

package vm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// The tenant "idle" has an app with one standby, and a pool.
const (
	idleApp, idlePool = "idle/spare", "idle/desks"
	idleHome          = "/var/lib/scalws-homes/idle"

	idleConfig = `
tenants:
  idle:
    apps:
      spare:
        listen: 127.0.0.1:8095
        runtime: {type: node, directory: %[1]s, command: [node, polite.js]}
        workers: {min: 1, max: 2, standby: 1, autoscale: off, start_timeout: 3m}
    pools:
      desks:
        runtime: {type: node, directory: %[1]s, command: [node, polite.js]}
        sessions: {idle_timeout: 0s, ready: listening, start_timeout: 3m}
`

	// politeScript leaves a file, named after its process, when it is asked to stop.
	politeScript = `
process.on('SIGTERM', () => {
  require('node:fs').writeFileSync(process.env.STATE_DIRECTORY + '/' + process.pid, '');
  process.exit(0);
});
require('./server.js');
`
)

// installIdleTenant returns the tenant's configuration.
func installIdleTenant(b *testbed.Bed) string {
	dir := b.InstallApp("node", "idle")
	b.WriteFile("idle/polite.js", politeScript)
	b.Must(os.RemoveAll(idleHome))
	return fmt.Sprintf(idleConfig, dir)
}

// waitStandby waits for a standby that the kernel has frozen, and that is none of the processes given.
func waitStandby(b *testbed.Bed, not ...int) (standby admin.Slot) {
	b.WaitApp(idleApp, "has a worker and a frozen standby", func(app admin.App) bool {
		i := slices.IndexFunc(app.Slots, func(s admin.Slot) bool { return s.State == admin.SlotStandby })
		if i < 0 {
			return false
		}
		standby = app.Slots[i]
		frozen, _ := testbed.Frozen(admin.Session{PID: standby.PID})
		return app.Ready == 1 && frozen && !slices.Contains(not, standby.PID)
	})
	return standby
}

func suspendSession(b *testbed.Bed) admin.Session {
	pool := b.Pool(idlePool)
	session := pool.Acquire("ana")
	pool.Release("ana")
	pool.WaitSessions("ana:suspended")
	return session
}

func expectSIGTERM(t *testing.T, when string, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		if _, err := os.Stat(filepath.Join(idleHome, strconv.Itoa(pid))); err != nil {
			t.Errorf("%s, the frozen process %d did not handle SIGTERM: %v", when, pid, err)
		}
	}
}

func TestAStandbyKilledWhileFrozenComesBack(t *testing.T) {
	inGuest(t, func(b *testbed.Bed) {
		agent := b.Serve(installIdleTenant(b))
		first := waitStandby(b)
		b.Must(syscall.Kill(first.PID, syscall.SIGKILL))
		second := waitStandby(b, first.PID)

		agent.Kill()
		b.Must(syscall.Kill(second.PID, syscall.SIGKILL))
		b.WaitFor("systemd has restarted it with no agent", func() bool {
			return !slices.Contains([]string{"0", strconv.Itoa(second.PID)}, b.Property(second.Unit, "MainPID"))
		})
		b.StartAgent()
		waitStandby(b, second.PID)
	})
}

func TestFrozenWorkersAreStoppedGently(t *testing.T) {
	inGuest(t, func(b *testbed.Bed) {
		b.Serve(installIdleTenant(b))
		standby, session := waitStandby(b), suspendSession(b)
		b.Pool(idlePool).End(session.Identity)
		expectSIGTERM(t, "at the end of its session", session.PID)

		// A person, or an earlier release, may have frozen a unit through systemd.
		session = b.Pool(idlePool).Acquire("bob")
		b.Systemctl("freeze", session.Unit)
		b.Ctl("down")
		expectSIGTERM(t, "at down", standby.PID, session.PID)
		if units := strings.Join(b.ActiveUnits("scalws-*"), " "); units != "" {
			t.Errorf("down left %s", units)
		}
	})
}
