//go:build vm

package vm

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

const memoryConfig = `
server:
  optimizer: {interval: 2s}
tenants:
  acme:
    limits: {memory: 400M}
    apps:
      shop:
        listen: ` + shopAddress + `
        runtime: {type: node, directory: "{{app}}", command: [node, server.js]}
        workers:
          max: 3
          target_concurrency: 2
          autoscale: auto
          start_timeout: 3m
          scaling: {type: threshold, up_windows: 2, min_requests: 2}
`

const mib = 1 << 20

// slice reads the tenant's cgroup files without the code under test.
type slice struct {
	b   *testbed.Bed
	dir string
}

func (s slice) bytes(file string) float64 {
	text, err := os.ReadFile(filepath.Join(s.dir, file))
	s.b.Must(err)
	n, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	s.b.Must(err)
	return n
}

func (s slice) pressure() float64 { return s.bytes("memory.current") / s.bytes("memory.max") }

func (s slice) statusAgrees() error {
	got, want := s.b.App(shop).MemoryPressure, s.pressure()
	if got == nil {
		return fmt.Errorf("memory_pressure is null, and the slice's files say %.4f", want)
	}
	if math.Abs(*got-want) > 0.005 {
		return fmt.Errorf("memory_pressure is %.4f, and the slice's files say %.4f", *got, want)
	}
	return nil
}

// pageMeter runs the status page's own code, up to where that needs a browser, on the agent's own status.
func pageMeter(b *testbed.Bed) string {
	_, script, _ := strings.Cut(b.Output("curl", "-s", "http://"+b.Admin+"/"), `<script type="module">`)
	script, _, _ = strings.Cut(script, "// The refresh loop")
	status := b.Output("curl", "-s", "http://"+b.Admin+"/status")
	return b.Output("node", b.WriteFile("meter.js", script+"console.log(...Object.values(memoryOf(("+status+").tenants[0])))"))
}

func TestMemoryPressureIsReadAndBlocksGrowth(t *testing.T) {
	inGuest(t, func(b *testbed.Bed) {
		b.Serve(memoryConfig)
		b.WaitReady(shop, 1)
		if uid := b.Get(shopAddress, "/").UID; strconv.Itoa(uid) != b.Output("id", "-u", "scalws-acme") {
			t.Errorf("the worker runs as %d, want the tenant's own user", uid)
		}
		s := slice{b, "/sys/fs/cgroup" + b.Property("scalws-acme.slice", "ControlGroup")}
		if limit := s.bytes("memory.max"); limit != 400*mib || s.pressure() > 0.6 {
			t.Fatalf("the slice is at %.2f of %.0f bytes, want well below 400 MiB", s.pressure(), limit)
		}
		b.Eventually(s.statusAgrees)

		b.Get(shopAddress, fmt.Sprintf("/?allocate=%.0f", (0.89-s.pressure())*400))
		b.Eventually(s.statusAgrees)
		t.Logf("memory pressure: %.4f in status, %.4f in the slice's files", *b.App(shop).MemoryPressure, s.pressure())

		load := b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 6, Delay: time.Second})
		blocked := b.WaitEntry(shop, "scale_up", "blocked")
		t.Log(blocked.Reason)
		if p := blocked.Measurements.MemoryPressure; p == nil || *p < 0.85 || !strings.Contains(blocked.Reason, "memory") {
			t.Errorf("blocked with %q on %+v, want memory above 0.85 as the cause", blocked.Reason, blocked.Measurements)
		}
		b.Eventually(func() error {
			if why := strings.Join(b.App(shop).Why, " "); !strings.Contains(why, "limits.memory") {
				return fmt.Errorf("status does not name the setting that holds the app: %s", why)
			}
			return nil
		})
		for view, want := range map[string]string{
			pageMeter(b):             `^0\.(8[5-9]|9)\d* Memory 3\d\d MiB of 400 MiB \([89]\d%\)$`,
			b.Ctl("explain", "shop"): `limits\.memory`,
			b.Ctl("top", "--once"):   `acme +memory 3\d\d\.\dM of 400\.0M █{9}░`,
			b.Output("curl", "-s", "http://"+b.Admin+"/metrics"): `scalws_tenant_memory_limit_bytes\{tenant="acme"\} 4\.194304e\+08`,
		} {
			if !regexp.MustCompile(want).MatchString(view) {
				t.Errorf("no match for %s in:\n%s", want, view)
			}
		}
		if units := b.ActiveUnits("scalws-acme-shop-*@*.service"); len(units) != 1 || b.App(shop).Target != 1 {
			t.Errorf("systemd runs %q for a target of %d, want one slot", units, b.App(shop).Target)
		}

		// With room, the same load grows the app: it was memory that held it.
		b.WriteConfig(strings.Replace(memoryConfig, "400M", "1200M", 1))
		b.Ctl("reload")
		b.WaitEntry(shop, "scale_up", "applied")
		load.Check()
	})
}
