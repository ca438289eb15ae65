package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent"
	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/test/internal/testbed"
)

const demandPressure = "../../packaging/policies/demand-pressure.star"

func installPolicy(b *testbed.Bed, name, text string) {
	b.WriteFile("config/scalws/policies/"+name+".star", text)
}

func installDemandPressure(b *testbed.Bed) {
	text, err := os.ReadFile(demandPressure)
	b.Must(err)
	installPolicy(b, "demand-pressure", string(text))
}

func TestPoliciesChangeByReloadAndFailAlone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const stuck = "acme/stuck"
		with := func(scaling string) string {
			return strings.Replace(testbed.AppsConfig(fmt.Sprintf(`
shop:  {listen: %[1]q, runtime: %[2]s, queue: {size: 1}, workers: {max: 3, max_concurrency: 1, target_concurrency: 1, autoscale: auto, scaling: %[3]s}}
stuck: {listen: "127.0.0.1:8081", runtime: %[2]s, workers: {autoscale: auto, scaling: {type: endless}}}`,
				shopAddress, nodeRuntime, scaling)), "interval: 1s", "interval: 300ms", 1)
		}
		installPolicy(b, "endless", "def evaluate(s, params):\n    while True:\n        pass\n")
		installDemandPressure(b)
		b.Serve(with("{type: none}"))
		first := b.WaitReady(shop, 1).Slots[0].PID
		switchTo := func(scaling string) {
			b.WriteConfig(with(scaling))
			b.Ctl("reload")
		}

		switchTo("{type: demand-pressure, params: {by: 50}}")
		rush := b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 8, Delay: 100 * time.Millisecond})
		if e := b.WaitEntry(shop, "scale_up", "applied"); e.New != 3 || !strings.Contains(e.Reason, "refusals") {
			t.Errorf("rejections led to %+v, want workers.max and the script's reason", e)
		}
		b.WaitReady(shop, 3)
		rush.Stop()

		switchTo("{type: step, down_windows: 1, rollback: off, steps: [{below: 0.3, by: -1}, {below: 0.01, by: -2}], down_cooldown: 0s}")
		b.WaitReady(shop, 1)
		switchTo("{type: target-tracking, target: 0.5}")
		held := b.Hold(shopAddress)
		b.WaitReady(shop, 2)
		b.Must(held.Finish())
		if pids := b.PIDs(shop); !slices.Contains(pids, first) {
			t.Errorf("after three reloads the workers are %v, without the first, %d", pids, first)
		}

		failures := b.Entries(stuck, "failed")
		if len(failures) != 1 || !strings.Contains(failures[0].Reason, "endless.star:") || b.App(stuck).Target != 1 {
			t.Errorf("the endless loop left a target of %d and %+v, want 1 and one entry", b.App(stuck).Target, failures)
		}
		installPolicy(b, "endless", "def evaluate(s, params):\n    return oops\n")
		if result := b.TryCtl("reload"); result.Code != 1 || !strings.Contains(result.Stderr, "endless.star:2: undefined: oops") {
			t.Errorf("reloading a broken script: %+v", result)
		}
		installPolicy(b, "endless", "def evaluate(s, params):\n    return 7\n")
		b.Ctl("reload")
		b.WaitFor("the new script's fault is reported", func() bool { return len(b.Entries(stuck, "failed")) == 2 })
	})
}

type fixedSize struct {
	policy.None
	size int
}

func (f fixedSize) Evaluate(in policy.Input) (policy.Wish, error) {
	return policy.Wish{By: f.size - in.Current, Reason: "it is wanted so"}, nil
}

func TestAProgramEmbedsTheAgentWithItsOwnPolicy(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		config.RegisterPolicy("fixed", func(params map[string]any) (policy.Policy, error) {
			return fixedSize{size: params["size"].(int)}, nil
		})
		b.WriteConfig(shopConfig(nodeRuntime, "{autoscale: auto, scaling: {type: fixed, params: {size: 2}}}"))
		t.Setenv("XDG_STATE_HOME", b.Path("state"))
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		options := agent.Options{ConfigPath: b.ConfigFile, StateDir: b.StateDir, User: true, ProxyPath: b.Binary("scalws-proxy")}
		go func() { ended <- agent.Run(ctx, options) }()
		b.WaitFor("the agent answers", func() bool { return b.TryCtl("status").Code == 0 })
		b.WaitApp(shop, "follows the policy", func(app admin.App) bool { return app.Policy == "fixed" && app.Ready == 2 })
		b.Get(shopAddress, "/")
		stop()
		b.Must(<-ended)
	})
}
