package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestStatusNamesALimitThatIsNotEnforced(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(strings.Replace(shopConfig(nodeRuntime, "{}"), "    apps:", "    limits: {memory: 1G}\n    apps:", 1))
		b.WaitReady(shop, 1)
		// A user manager has the memory controller on some hosts, and then there must be no warning.
		_, err := os.Stat("/sys/fs/cgroup" + b.Property("scalws-acme.slice", "ControlGroup") + "/memory.max")
		t.Logf("memory.max: %v", err)
		shown := b.TryCtl("status").Stdout
		if strings.Contains(shown, "limits.memory is not enforced") != (err != nil) || strings.Contains(shown, "limits.cpu") {
			t.Errorf("status shows:\n%s", shown)
		}
	})
}
