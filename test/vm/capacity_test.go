//go:build vm

package vm

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const unlimitedConfig = `
server:
  optimizer: {interval: 1s}
tenants:
  acme:
    apps:
      shop:
        listen: ` + shopAddress + `
        runtime: {type: node, directory: "{{app}}", command: [node, server.js]}
        workers: {max: 4, standby: 0, autoscale: off, start_timeout: 3m}
`

// leaveAvailable fills memory with a file, until about so many MiB are available.
func leaveAvailable(t *testing.T, b *testbed.Bed, leftMiB int) (free func()) {
	var availableKiB int
	_, err := fmt.Sscanf(b.Output("grep", "MemAvailable", "/proc/meminfo"), "MemAvailable: %d", &availableKiB)
	b.Must(err)
	dir := b.Path("ballast")
	b.Must(os.MkdirAll(dir, 0o755))
	b.Output("mount", "-t", "tmpfs", "-o", "size=100%", "none", dir)
	free = func() { b.Exec("umount", dir) }
	t.Cleanup(free)
	b.Output("fallocate", "-l", fmt.Sprint(availableKiB/1024-leftMiB, "M"), dir+"/file")
	return free
}

func TestGrowthAndStandbysWaitForTheHostsMemory(t *testing.T) {
	inGuest(t, func(b *testbed.Bed) {
		b.Serve(unlimitedConfig)
		b.WaitReady(shop, 1)
		free := leaveAvailable(t, b, 200)
		expect := func(want string) {
			b.WaitFor("explain says: "+want, func() bool {
				return strings.Contains(strings.Join(strings.Fields(b.Ctl("explain", "shop")), " "), want)
			})
			if units := b.ActiveUnits("scalws-acme-shop-*@*.service"); len(units) != 1 {
				t.Errorf("systemd runs %q, want one slot", units)
			}
		}
		b.WriteConfig(strings.Replace(unlimitedConfig, "standby: 0", "standby: 1", 1))
		b.Ctl("reload")
		expect("A standby waits to start: the host has")
		if result := b.TryCtl("scale", "shop", "2"); result.Code == 0 || !strings.Contains(result.Stderr, "of memory available") {
			t.Errorf("scaling gave %+v, want the host's memory as the reason to wait", result)
		}
		expect("A slot waits to start: the host has")

		free()
		waitStandbys(b, 2, 1)
	})
}

func TestAQuotaBoundsTheCoresAndABootYieldsToServing(t *testing.T) {
	inGuest(t, func(b *testbed.Bed) {
		b.Serve(strings.Replace(unlimitedConfig, "    apps:", "    limits: {cpu: 50%}\n    apps:", 1))
		b.WaitApp(shop, "can have half a core", func(app admin.App) bool {
			return app.Ready == 1 && app.Window != nil && app.Window.CPUAvailable != nil && *app.Window.CPUAvailable == 0.5
		})
		scaled := make(chan testbed.Result)
		go func() { scaled <- b.TryCtl("scale", "shop", "2") }()
		weight := func() string {
			text, _ := os.ReadFile(tenantSlice(b).dir + "/scalws-acme-shop-" + b.App(shop).Revision + "@2.service/cpu.weight")
			return strings.TrimSpace(string(text))
		}
		b.WaitFor("the boot has a low weight", func() bool { return weight() == "25" })
		if result := <-scaled; result.Code != 0 || weight() != "100" {
			t.Errorf("scaling gave %+v, and the ready worker has the weight %s", result, weight())
		}
	})
}
