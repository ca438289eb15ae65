package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// neighbours is a host with the tenant acme, as the test wants it, and beta's blog, which is sound.
type neighbours struct {
	*testbed.Bed
	t       *testing.T
	acme    string
	blogMax int
}

func serveNeighbours(t *testing.T, b *testbed.Bed, acme string) (*neighbours, *testbed.Agent) {
	b.InstallApp("node", "blog")
	n := &neighbours{Bed: b, t: t, blogMax: 2}
	n.write(acme)
	agent := b.StartAgent()
	b.WaitReady(blog, 1)
	return n, agent
}

func acmeShop(runtime, workers string) string {
	return fmt.Sprintf("{apps: {shop: {listen: %q, runtime: %s, workers: %s}}}", shopAddress, runtime, workers)
}

func (n *neighbours) write(acme string) {
	n.acme = acme
	n.WriteConfig(fmt.Sprintf(`
tenants:
  acme: %s
  beta: {apps: {blog: {listen: %q, runtime: {type: node, directory: "{{dir}}/blog", command: [node, server.js]}, workers: {max: %d}}}}
`, acme, blogAddress, n.blogMax))
}

// changeBlog expects a reload that changes the blog alone to apply, and returns what it printed.
func (n *neighbours) changeBlog() string {
	n.t.Helper()
	n.blogMax++
	n.write(n.acme)
	result := n.TryCtl("reload")
	if most := n.App(blog).Max; result.Code != 0 || most != n.blogMax {
		n.t.Fatalf("a change to the blog gave %+v and a max of %d, want success and %d", result, most, n.blogMax)
	}
	return result.Stdout + result.Stderr
}

func (n *neighbours) changeBlogWithWarning(id string) {
	n.t.Helper()
	// A missing file is named by its setting, such as tenants.acme.apps.shop.runtime.command.
	warning := regexp.MustCompile(`(?m)^Warning: .*` + strings.Replace(id, "/", `(/|\.apps\.|\.pools\.)`, 1))
	if out := n.changeBlog(); !warning.MatchString(out) {
		n.t.Errorf("a change to the blog printed %q, want a warning about %s", out, id)
	}
}

func TestReloadFailsAgainWhileANewAppHasNeverServed(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		n, agent := serveNeighbours(t, b, "{}")
		crash := b.WriteFile("app/CRASH_AFTER_MS", "0")
		n.write(acmeShop(nodeRuntime, "{}"))
		ctlRefuses(t, b.TryCtl("reload"), shop, "crashing as told")
		ctlRefuses(t, b.TryCtl("reload"), shop)
		n.changeBlogWithWarning(shop)
		ctlRefuses(t, b.TryCtl("reload"), shop)
		agent.Kill()
		b.StartAgent()
		ctlRefuses(t, b.TryCtl("reload"), shop)

		b.Must(os.Remove(crash))
		b.WaitReady(shop, 1)
		b.Ctl("reload")
		if out := n.changeBlog(); strings.Contains(out, "Warning") {
			t.Errorf("once the app serves, a reload prints %q", out)
		}
	})
}

func TestFailingDeployFailsOnlyItsOwnReload(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		n, _ := serveNeighbours(t, b, acmeShop(nodeRuntime, "{}"))
		old := b.WaitReady(shop, 1)
		crash := b.WriteFile("app/CRASH_AFTER_MS", "0")
		n.write(acmeShop(gatedRuntime, "{start_timeout: 10m}"))
		ctlRefuses(t, b.TryCtl("reload"), shop, "crashing as told")
		ctlRefuses(t, b.TryCtl("reload"), shop, "crashing as told")
		n.changeBlogWithWarning(shop)
		waitState(b, shop, admin.AppRunning)
		keptWorkers(t, b, []int{old.Slots[0].PID})

		// Nor does the blog wait for a deploy that is merely slow.
		b.Must(os.Remove(crash))
		boot := b.HoldBoots()
		deploy := ctlInBackground(b, "reload")
		waitState(b, shop, admin.AppDeploying)
		n.changeBlog()
		boot()
		ctlSucceeded(t, deploy)
		if b.App(shop).Revision == old.Revision {
			t.Error("the reload succeeded, but the old revision serves")
		}
	})
}

func TestCrashLoopOfAnUnchangedAppIsAWarning(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		n, _ := serveNeighbours(t, b, acmeShop(nodeRuntime, "{}"))
		pid := b.WaitReady(shop, 1).Slots[0].PID
		b.WriteFile("app/CRASH_AFTER_MS", "0")
		b.Must(syscall.Kill(pid, syscall.SIGKILL))
		waitState(b, shop, admin.AppCrashLoop)
		n.changeBlogWithWarning(shop)
	})
}

func TestMissingFileRefusesOnlyAChangedApp(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const runtime = `{type: node, directory: "{{app}}", command: [node, server.js], env_file: .env}`
		b.WriteFile("app/.env", "COLOUR=blue\n")
		sound := acmeShop(runtime, "{}")
		n, agent := serveNeighbours(t, b, sound)
		pids := []int{b.WaitReady(shop, 1).Slots[0].PID}

		for _, name := range []string{"app/server.js", "app/.env", "app"} {
			t.Log("without", name)
			b.Must(os.Rename(b.Path(name), b.Path("aside")))
			n.changeBlogWithWarning(shop)

			n.blogMax++
			n.write(acmeShop(strings.Replace(runtime, "env_file", "env: {A: b}, env_file", 1), "{}"))
			ctlRefuses(t, b.TryCtl("reload"), b.Path(name), "Nothing was changed")
			if most := b.App(blog).Max; most == n.blogMax {
				t.Errorf("a refused reload gave the blog a max of %d", most)
			}

			// A new agent judges the file on disk in the same way.
			n.write(sound)
			agent.Kill()
			agent = b.StartAgent()
			if most := b.App(blog).Max; most != n.blogMax {
				t.Errorf("a new agent gave the blog a max of %d, want %d", most, n.blogMax)
			}
			b.WaitReady(shop, 1)
			b.Get(shopAddress, "/")
			keptWorkers(t, b, pids)
			b.Must(os.Rename(b.Path("aside"), b.Path(name)))
		}
	})
}

func TestMissingFileOfAnUnchangedPoolIsAWarning(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		n, _ := serveNeighbours(t, b, "{pools: {agents: {runtime: "+nodeRuntime+", sessions: {ready: listening}}}}")
		pool := b.Pool(agents)
		ana := pool.Acquire("ana")
		b.Must(os.RemoveAll(b.AppDir))
		n.changeBlogWithWarning(agents)
		if pid := pool.Acquire("ana").PID; pid != ana.PID {
			t.Errorf("the session is %d, want still %d", pid, ana.PID)
		}
	})
}
