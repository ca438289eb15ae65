package e2e

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

func TestBootsTakeTurnsAndUnwantedOnesAreDropped(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		cores := runtime.NumCPU()
		most := 4*cores + 8
		b.Serve(shopConfig(nodeRuntime, fmt.Sprintf(`{autoscale: off, max: %d}`, most)))
		b.WaitReady(shop, 1)
		b.WriteFile("app/BOOT_BURN_MS", "300")
		scaled := make(chan testbed.Result)
		go func() { scaled <- b.TryCtl("scale", "shop", fmt.Sprint(most)) }()
		b.WaitApp(shop, "has grown, while other starts wait", func(app admin.App) bool {
			// On a busy host, a boot that has had its time no longer counts.
			if booting := len(slotsInState(app, admin.SlotStarting)); booting > 2*cores {
				t.Fatalf("%d workers boot at once on %d cores", booting, cores)
			}
			return app.Ready > 2 && strings.Contains(strings.Join(app.Why, " "), "waits for its turn")
		})
		b.Ctl("scale", "shop", "1")
		<-scaled
		b.WaitReady(shop, 1)
		if booted := len(b.Journal("-t", shop)); booted < 3 || booted > most/2+1 {
			t.Errorf("%d workers said that they listen, want the 3 that were ready, and not most of the %d", booted, most)
		}
	})
}

func TestBootsThatSpinOrSleepHoldUpNoOtherApp(t *testing.T) {
	for _, setting := range []string{"BOOT_BURN_MS", "BOOT_DELAY_MS"} {
		t.Run(setting, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				b.Serve(fmt.Sprintf(`tenants:
  acme: {apps: {shop: {listen: %q, runtime: %s, workers: {min: 0, idle_timeout: 1s}}}}
  stuck:
    apps:
      app:
        listen: 127.0.0.1:8081
        runtime: {type: node, directory: "{{app}}", command: [node, server.js], env: {%s: "600000"}}
        workers: {min: %d, max: %[4]d, start_timeout: 10m}
`, shopAddress, nodeRuntime, setting, runtime.NumCPU()))
				waitAsleep(b)
				b.Get(shopAddress, "/")
				if stuck := b.App("stuck/app"); stuck.Ready > 0 || len(slotsInState(stuck, admin.SlotStarting)) == 0 {
					t.Errorf("the other app's boots do not hang: %+v", stuck)
				}
			})
		})
	}
}
