package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// shownSettings are those that status shows.
type shownSettings struct {
	Listen, Runtime, Mode, Policy       string
	Min, Max, TargetConcurrency, Target int
}

func checkSettings(t *testing.T, b *testbed.Bed, when string, want shownSettings) {
	t.Helper()
	app := b.App(shop)
	if got := (shownSettings{app.Listen, app.Runtime, app.Mode, app.Policy, app.Min, app.Max, app.TargetConcurrency, app.Target}); got != want {
		t.Fatalf("%s, status shows %+v, want %+v", when, got, want)
	}
}

var (
	roomyConfig   = shopConfig(nodeRuntime, `{min: 2, max: 3, autoscale: off}`)
	roomySettings = shownSettings{shopAddress, "node", "off", "threshold", 2, 3, 4, 3}
	tightSettings = shownSettings{otherAddress, "node", "auto", "demand", 1, 1, 9, 1}
)

// tightConfig differs from roomyConfig in every setting that checkRoomy looks at.
func tightConfig(runtime string) string {
	config := shopConfig(runtime, `{min: 1, max: 1, target_concurrency: 9, max_concurrency: 1, autoscale: auto, scaling: {type: demand}}`)
	return strings.Replace(config, shopAddress, otherAddress, 1) + "        response_timeout: 200ms\n        queue: {size: 1, timeout: 200ms}\n"
}

func serveRoomy(b *testbed.Bed) (*testbed.Agent, []int) {
	agent := b.Serve(roomyConfig)
	b.Ctl("scale", shop, "3")
	b.WaitReady(shop, 3)
	return agent, b.PIDs(shop)
}

// checkRoomy tries the settings that only the proxy's behaviour shows, too.
func checkRoomy(t *testing.T, b *testbed.Bed, when string, pids []int) {
	t.Helper()
	checkSettings(t, b, when, roomySettings)
	samePIDs(t, when, b.PIDs(shop), pids)
	checkListensOn(t, b, shopAddress, otherAddress)
	held := b.HoldEach(shopAddress, 3)
	b.Get(shopAddress, "/?delay=300")
	for _, h := range held {
		b.Must(h.Finish())
	}
}

func TestFailedDeployChangesNothing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent, pids := serveRoomy(b)
		load := b.StartLoad(lightTraffic)
		crashing := strings.Replace(gatedRuntime, "]}", `], env: {CRASH_AFTER_MS: "0"}}`, 1)

		boot := b.HoldBoots()
		deploy := reloadTaken(b, tightConfig(crashing))
		waitState(b, shop, admin.AppDeploying)
		checkRoomy(t, b, "during the deploy", pids)
		boot()
		ctlRefuses(t, <-deploy, "crashing as told")
		checkRoomy(t, b, "after the deploy", pids)

		b.WriteConfig(tightConfig(nodeRuntime) + "        routes: [{path: /api, runtime: " + crashing + "}]\n")
		ctlRefuses(t, b.TryCtl("reload"), "crashing as told")
		checkRoomy(t, b, "after a route failed to start", pids)

		// The serving release's bounds still judge a command.
		b.Ctl("scale", shop, "3")
		agent.Kill()
		agent = b.StartAgent()
		checkSettings(t, b, "as a new agent starts", roomySettings)
		waitAgreement(b, 3)
		checkRoomy(t, b, "with a new agent", pids)
		load.Check()

		b.Reboot(agent)
		checkRoomy(t, b, "after a reboot", waitAgreement(b, 3))
	})
}

func TestFailedDeployOfOneServerKeepsEveryWorker(t *testing.T) {
	runPython(t, func(b *testbed.Bed) {
		_, pids := serveRoomy(b)
		b.WriteFile("py/broken.py", "raise RuntimeError('no database')\n")
		b.WriteConfig(shopConfig(`{type: python, directory: "{{dir}}/py", app: "broken:app"}`, `{start_timeout: 5s}`))
		ctlRefuses(t, b.TryCtl("reload"), shop)
		checkRoomy(t, b, "after the deploy", pids)
	})
}

func TestSettingsOfANewRuntimeApplyAtCutOver(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent, pids := serveRoomy(b)
		boot := b.HoldBoots()
		deploy := reloadTaken(b, tightConfig(gatedRuntime))
		waitState(b, shop, admin.AppDeploying)
		agent.Kill()
		ctlEnded(t, deploy)
		b.StartAgent()
		b.WaitApp(shop, "has its three workers", func(app admin.App) bool { return app.Ready == 3 })
		checkRoomy(t, b, "before the cut-over", pids)

		boot()
		b.Ctl("reload")
		checkSettings(t, b, "after the cut-over", tightSettings)
		waitAgreement(b, 1)
		answer := func(target string) int {
			response, err := b.Client().Get("http://" + otherAddress + target)
			b.Must(err)
			defer response.Body.Close()
			return response.StatusCode
		}
		held := b.Hold(otherAddress)
		if got := answer("/"); got != http.StatusServiceUnavailable {
			t.Errorf("a request beyond max_concurrency got %d, want 503 after queue.timeout", got)
		}
		_ = held.Finish() // a busy host may exceed the short response_timeout
		b.WaitFor("a slow request meets response_timeout", func() bool { return answer("/?delay=5000") == http.StatusGatewayTimeout })
	})
}
