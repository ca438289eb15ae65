package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestSandboxForwardsSignalsAndLeavesNothing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		branches := func() []string {
			found, _ := filepath.Glob("/sys/fs/cgroup/scalws_sandbox.*")
			return found
		}
		b.WriteConfig(shopConfig(nodeRuntime, `{min: 1}`))
		agent := b.LaunchAgent("--sandbox", "--config", b.ConfigFile, "--state-dir", b.StateDir)
		agent.WaitUp()
		b.WaitReady(shop, 1)
		b.Get(shopAddress, "/")
		if manager := b.Status().Manager; manager != "sandbox" || len(branches()) != 1 || len(b.ActiveUnits("scalws*")) > 0 {
			t.Fatalf("manager %q in %q, with %q outside; want one sandbox and nothing outside", manager, branches(), b.ActiveUnits("scalws*"))
		}

		b.WriteConfig(shopConfig(nodeRuntime, `{min: 2}`))
		agent.Signal(syscall.SIGHUP)
		b.WaitReady(shop, 2)
		if n := processesIn(b.AppDir); n != 2 {
			t.Errorf("%d workers run, want 2", n)
		}

		agent.Stop()
		if n := processesIn(b.AppDir); n > 0 || len(branches()) > 0 {
			t.Errorf("%d workers and the cgroups %q are left", n, branches())
		}
		for _, address := range []string{shopAddress, b.Admin} {
			if conn, err := net.Dial("tcp", address); err == nil {
				conn.Close()
				t.Errorf("something still listens on %s", address)
			}
		}
	})
}

func processesIn(dir string) (n int) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); cwd == dir {
			n++
		}
	}
	return n
}

func TestAgentNotifiesSystemd(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const unit = "scalwsd.service"
		b.WriteConfig(shopConfig(nodeRuntime, `{min: 1}`))
		// With Type=notify, systemd-run returns only after READY=1.
		b.Output("systemd-run", slices.Concat([]string{
			"--user", "--unit", unit, "-p", "Type=notify", "-p", "WatchdogSec=6s", "-E", "GORACE=halt_on_error=1", b.Binary("scalwsd"),
		}, b.AgentArgs())...)
		worker := b.WaitReady(shop, 1).Slots[0].PID

		b.WaitFor("the status line counts the app", func() bool { return strings.Contains(b.Property(unit, "StatusText"), "1") })
		for range 2 {
			last := b.Property(unit, "WatchdogTimestampMonotonic")
			b.WaitFor("the watchdog is fed", func() bool { return b.Property(unit, "WatchdogTimestampMonotonic") != last })
		}
		if state := b.Property(unit, "ActiveState"); state != "active" {
			t.Fatalf("%s is %s, with the result %s", unit, state, b.Property(unit, "Result"))
		}

		b.Systemctl("stop", unit)
		if result := b.Property(unit, "Result"); result != "success" {
			t.Errorf("stopping gave the result %s", result)
		}
		if pid := b.Get(shopAddress, "/").PID; pid != worker {
			t.Errorf("without the agent, %d answers; want the same worker, %d", pid, worker)
		}
	})
}

func TestAdminRefusesNonLoopbackAddress(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		for _, address := range []string{"0.0.0.0:9750", ":9750", "[::]:9750"} {
			b.WriteConfig("server:\n  admin: {listen: \"" + address + "\"}\n")
			agent := b.LaunchAgent(b.AgentArgs()...)
			if code, log := agent.Wait(), agent.Log(); code != 1 || !strings.Contains(log, "loopback") || !strings.Contains(log, "scalws.yaml:2") {
				t.Errorf("%s: exit status %d and %q, want 1 and the line and cause", address, code, log)
			}
		}
	})
}
