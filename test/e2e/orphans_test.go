package e2e

import (
	"fmt"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

func TestWorkersAdoptedWithNoConfigurationStopGracefully(t *testing.T) {
	for name, leave := range map[string]func(*testbed.Bed, *testbed.Agent){
		"stopped": func(_ *testbed.Bed, agent *testbed.Agent) { agent.Stop() },
		"killed":  func(_ *testbed.Bed, agent *testbed.Agent) { agent.Kill() },
		"state lost": func(b *testbed.Bed, agent *testbed.Agent) {
			agent.Kill()
			tearRecords(b, append(volatileStates(b), b.StateDir)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				agent := b.Serve(shopConfig(gatedRuntime, `{min: 1, max: 2, standby: 1}`) +
					"    pools:\n      agents: {runtime: " + gatedRuntime + ", sessions: {ready: listening, idle_timeout: 0s}}\n")
				pool := b.Pool(agents)
				pids := append(waitStandbys(b, 1, 1), pool.Acquire("ana").PID)
				pool.Release("ana")
				pool.WaitSessions("ana:suspended")
				held, exit := b.Hold(shopAddress), b.HoldExits()
				pids = append(pids, held.PID)
				leave(b, agent)

				b.Serve(fmt.Sprintf("server: {optimizer: {interval: 500ms}}\ntenants: {beta: {apps: {blog: {listen: %q, runtime: %s}}}}", blogAddress, nodeRuntime))
				// A worker with no stop_timeout would be killed a second after SIGTERM. The blog's windows are the clock.
				outlastHaste := func() {
					var first *admin.App
					b.WaitApp(blog, "has had windows for 1.5 s", func(app admin.App) bool {
						if first == nil && app.Window != nil {
							first = &app
						}
						return first != nil && app.Window.Time.Sub(first.Window.Time).Seconds() >= 1.4
					})
				}
				outlastHaste()
				b.Must(held.Finish())
				for _, pid := range pids {
					b.WaitStep(pid, "signalled")
				}
				outlastHaste()
				exit()
				for _, pid := range pids {
					b.WaitStep(pid, "exited")
				}
				b.Eventually(func() error {
					if left := append(b.ActiveUnits("scalws*acme*"), b.FilesNamed("scalws*acme*")...); len(left) > 0 {
						return fmt.Errorf("%q are left", left)
					}
					return nil
				})
			})
		})
	}
}
