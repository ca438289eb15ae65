package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

func sessionPIDs(pool testbed.Pool) (pids []int) {
	for _, s := range pool.Sessions() {
		pids = append(pids, s.PID)
	}
	return pids
}

func TestSessionsOutliveTheAgentAndReloads(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		other := sleepPool("other", "idle_timeout: 0s")
		config := poolsConfig(sleepPool("agents", "max_active: 2"), other)
		agent := b.Serve(config)
		pool := b.Pool(agents)
		cy := pool.Acquire("cy")
		pool.Release("cy")
		ana := pool.Acquire("ana@example.com")
		pool.Acquire("bob")
		pool.Release("bob")
		const standing = "ana@example.com:held bob:active cy:suspended"
		pool.WaitSessions(standing)
		pids := sessionPIDs(pool)
		expectSame := func(event string) {
			pool.WaitSessions(standing)
			if now := sessionPIDs(pool); !slices.Equal(now, pids) {
				t.Fatalf("after %s the PIDs are %v, want %v", event, now, pids)
			}
		}

		agent.Kill()
		agent = b.StartAgent()
		expectSame("a crash")
		agent.Stop()
		if frozen, err := testbed.Frozen(cy); frozen || err != nil {
			t.Errorf("a stopped agent left a session frozen, or dead (%v)", err)
		}
		agent = b.StartAgent()
		expectSame("a clean stop")
		b.Ctl("reload")
		expectSame("a reload")
		b.WriteConfig(strings.Replace(config, "infinity", `"9999"`, 1))
		b.Ctl("reload")
		expectSame("a new runtime")

		// Killed while frozen and then while active, it comes back each time, with the new runtime.
		b.Must(syscall.Kill(cy.PID, syscall.SIGKILL))
		pool.WaitSessions("ana@example.com:held bob:active")
		cy = pool.Acquire("cy")
		if command := b.Property(cy.Unit, "ExecStart"); !strings.Contains(command, "9999") {
			t.Errorf("a new session runs %s", command)
		}
		b.Must(syscall.Kill(cy.PID, syscall.SIGKILL))
		pool.WaitSessions("ana@example.com:held bob:suspended")
		cy = pool.Acquire("cy")
		agent.Kill()
		b.Must(syscall.Kill(cy.PID, syscall.SIGKILL))
		agent = b.StartAgent()
		pool.WaitSessions("ana@example.com:held bob:suspended")

		// The same unit again, which systemd may still take for frozen.
		idle := b.Pool("acme/other")
		for range 2 {
			di := idle.Acquire("di")
			idle.Release("di")
			idle.WaitSessions("di:suspended")
			b.Must(syscall.Kill(di.PID, syscall.SIGKILL))
			idle.WaitSessions("")
		}

		b.WriteConfig(poolsConfig(other))
		b.Ctl("reload")
		pool.WaitSessions("ana@example.com:held")
		agent.Kill()
		b.StartAgent()
		ctlRefuses(t, b.TryCtl("acquire", agents, "bob"), "taken down")
		if renewed, err := pool.TryAcquire(t.Context(), admin.Claim{Identity: ana.Identity, TTL: b.Patience}); err != nil || renewed.PID != ana.PID {
			t.Errorf("renewing a hold in a removed pool gave %+v and %v", renewed, err)
		}
		pool.Release(ana.Identity)
		b.WaitFor("the removed pool has gone", func() bool { return pool.Status().ID == "" })
		if left := append(b.FilesNamed("*agents*"), b.ActiveUnits(agentsUnits)...); len(left) > 0 {
			t.Errorf("the removed pool left %q", left)
		}

		idle.Acquire("di")
		idle.Acquire("eve")
		idle.Release("eve")
		idle.WaitSessions("di:held eve:suspended")
		b.Ctl("down")
		left := slices.Concat(b.FilesNamed("scalws-*"), b.FilesNamed("acme"), strings.Fields(b.Systemctl("list-units", "--plain", "--no-legend", "scalws*")))
		if len(left) > 0 {
			t.Errorf("down left %q", left)
		}
		b.Ctl("reload")
		idle.Acquire("eve")
		idle.WaitSessions("eve:held")
	})
}
