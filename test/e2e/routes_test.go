package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

func TestRoutesHaveFixedCountsWhileTheDefaultRuntimeScales(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		api, v2 := b.InstallApp("node", "api"), b.InstallApp("node", "v2")
		config := shopConfig(nodeRuntime, `{max: 2, target_concurrency: 1, autoscale: auto, scaling: {up_windows: 1, min_requests: 1, rollback: off}}`) + `
        routes:
          - {path: /api, workers: 2, runtime: {type: node, directory: "{{dir}}/api", command: node server.js}}
          - {path: /api/v2, runtime: {type: exec, directory: "{{dir}}/v2", command: node server.js, socket: tcp}}`
		b.Serve(config)
		routeSlots := func(route string) []admin.Slot {
			return slices.DeleteFunc(b.App(shop).Slots, func(s admin.Slot) bool { return s.Route != route || s.State != admin.SlotReady })
		}
		b.WaitFor("all runtimes are ready", func() bool {
			return len(routeSlots("")) == 1 && len(routeSlots("/api")) == 2 && len(routeSlots("/api/v2")) == 1
		})
		for path, want := range map[string]string{"/": b.AppDir, "/apiary": b.AppDir, "/api": api, "/api/v22?a=b": api, "/api/v2/x": v2} {
			if echo := b.Get(shopAddress, path); echo.Cwd != want || echo.URL != path {
				t.Errorf("%s arrived as %s in %s, want it unchanged in %s", path, echo.URL, echo.Cwd, want)
			}
		}

		// Load on a route alone counts for the app.
		b.WaitFor("the default runtime has grown", func() bool {
			b.Get(shopAddress, "/api?delay=300")
			return len(routeSlots("")) == 2
		})
		if n, ready := len(routeSlots("/api")), b.App(shop).Ready; n != 2 || ready != 2 {
			t.Errorf("/api has %d slots and the app %d ready, want 2 and 2", n, ready)
		}

		kept, replaced := routeSlots("/api/v2")[0].PID, routeSlots("/api")[0].PID
		load := b.StartLoad(testbed.Traffic{Address: shopAddress, Delay: 10 * time.Millisecond})
		b.WriteConfig(strings.Replace(config, `/api", command: node server.js`, `/api", command: node server.js, env: {A: b}`, 1))
		b.Ctl("reload")
		load.Check()
		if routeSlots("/api/v2")[0].PID != kept || routeSlots("/api")[0].PID == replaced {
			t.Errorf("after a change to /api alone, the slots are %+v", b.App(shop).Slots)
		}
	})
}

func TestRecipeOfSeveralRuntimes(t *testing.T) {
	testbed.Need(t, testbed.Program("gunicorn", "gunicorn"))
	testbed.Run(t, func(b *testbed.Bed) {
		b.WriteFile("api/app.py", "def app(environ, start):\n    start('200 OK', [])\n    return [b'{\"url\": \"python:%s\"}' % environ['PATH_INFO'].encode()]\n")
		b.Serve(testbed.AppsConfig(b.Recipe("runtimes.md", "Several runtimes in one app", "/srv/store-api", b.Path("api"), "/srv/store", b.AppDir)))
		for path, want := range map[string]string{"/api/orders": "python:/api/orders", "/apiary": "/apiary"} {
			b.WaitApp("acme/store", "runs", func(app admin.App) bool { return app.Ready == 1 })
			if got := b.Get(shopAddress, path).URL; got != want {
				t.Errorf("%s was answered with %q, want %q", path, got, want)
			}
		}
	})
}
