package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// steeredWorkers leaves the target to the test.
const steeredWorkers = `{min: 1, max: 4, autoscale: off, on_reload: keep, stop_timeout: 2m}`

var trickle = testbed.Traffic{Address: shopAddress, Pause: 80 * time.Millisecond, SlowPost: 150 * time.Millisecond}

// serveScaled starts an app above its minimum, so that a fall to it would show.
func serveScaled(b *testbed.Bed, workers int) *testbed.Agent {
	agent := b.Serve(shopConfig(nodeRuntime, steeredWorkers))
	b.Ctl("scale", shop, strconv.Itoa(workers))
	b.WaitReady(shop, workers)
	return agent
}

// waitAgreement waits until the agent and systemd have the same n slots, of one
// revision, and returns their PIDs.
func waitAgreement(b *testbed.Bed, n int) []int {
	b.Eventually(func() error {
		app := b.WaitReady(shop, n)
		var known []string
		for _, slot := range app.Slots {
			known = append(known, slot.Unit)
		}
		running := b.ActiveUnits(shopSlots)
		slices.Sort(running)
		if app.State != admin.AppRunning || !slices.Equal(known, running) {
			return fmt.Errorf("the app is %s with %q, and systemd runs %q", app.State, known, running)
		}
		return nil
	})
	return b.PIDs(shop)
}

func checkSameWorkers(t *testing.T, b *testbed.Bed, want []int) {
	t.Helper()
	if got := waitAgreement(b, len(want)); !slices.Equal(got, want) {
		t.Fatalf("the workers are %v, want still %v", got, want)
	}
}

// waitWindows waits until the agent has decided on n more windows.
func waitWindows(b *testbed.Bed, n int) (app admin.App) {
	var last time.Time
	if w := b.App(shop).Window; w != nil {
		last = w.Time
	}
	for range n {
		app = b.WaitApp(shop, "ends a window", func(app admin.App) bool { return app.Window != nil && app.Window.Time.After(last) })
		last = app.Window.Time
	}
	return app
}

// ctlUntilKilled runs a command that the agent's death may cut short.
func ctlUntilKilled(b *testbed.Bed, args ...string) (ended <-chan testbed.Result) {
	result := make(chan testbed.Result, 1)
	go func() { result <- b.TryCtl(args...) }()
	return result
}

func TestAgentKilledAtRandomMoments(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		random := rand.New(rand.NewPCG(3, 1))
		// These pauses choose the moment of the fault, and wait for nothing.
		killWithin := func(agent *testbed.Agent, limit time.Duration) {
			time.Sleep(time.Duration(random.Int64N(int64(limit))))
			agent.Kill()
		}
		agent := serveScaled(b, 2)
		load := b.StartLoad(trickle)

		for _, target := range []int{3, 2, 0, 4, 2} {
			before, deploys := b.App(shop), target == 0
			args := []string{"scale", shop, strconv.Itoa(target)}
			if deploys {
				args, target = []string{"restart", shop}, before.Target
			}
			ended := ctlUntilKilled(b, args...)
			b.WaitApp(shop, "has taken the command", func(app admin.App) bool {
				return app.Target != before.Target || app.State == admin.AppDeploying || app.Revision != before.Revision
			})
			killWithin(agent, 100*time.Millisecond)
			<-ended
			killWithin(b.LaunchAgent(b.AgentArgs()...), 150*time.Millisecond)
			agent = b.StartAgent()

			waitAgreement(b, target)
			after := b.App(shop)
			if changed := after.Revision != before.Revision; changed != deploys {
				t.Fatalf("after %q the revision is %s, and was %s", args, after.Revision, before.Revision)
			}
			for i := range min(target, before.Target) {
				if !deploys && after.Slots[i].PID != before.Slots[i].PID {
					t.Fatalf("after %q, %+v has replaced %+v", args, after.Slots[i], before.Slots[i])
				}
			}
		}
		load.WaitMore(4)
		load.Check()
	})
}

func TestAgentKilledMidDrain(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := serveScaled(b, 3)
		load := b.StartLoad(trickle)
		slots, held := b.App(shop).Slots, b.HoldEach(shopAddress, 3)
		b.Ctl("scale", shop, "2")
		agent.Kill()
		load.WaitMore(8)

		b.StartAgent()
		waitWindows(b, 1)
		if now := b.App(shop).Slots; len(now) != 3 || now[2].State != admin.SlotDraining || now[2].PID != held["3"].PID {
			t.Fatalf("the slots are %+v, want the third still draining", now)
		}
		for _, h := range held {
			b.Must(h.Finish())
		}
		checkSameWorkers(t, b, slices.Sorted(slices.Values([]int{slots[0].PID, slots[1].PID})))
		load.Check()
	})
}

func TestAgentKilledMidDeploy(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := serveScaled(b, 2)
		old := b.PIDs(shop)
		load := b.StartLoad(trickle)
		// The new workers listen only once the test lets them.
		b.WriteFile("app/gated.js", `const gate = setInterval(() => {
			if (require('node:fs').existsSync('open')) { clearInterval(gate); require('./server.js'); }
		}, 20);`)
		b.WriteConfig(shopConfig(strings.Replace(nodeRuntime, "server.js", "gated.js", 1), steeredWorkers))
		ended := ctlUntilKilled(b, "reload")
		var booting []int
		b.WaitApp(shop, "boots two new workers", func(app admin.App) bool {
			booting = nil
			for _, slot := range app.Slots {
				if slot.State == admin.SlotStarting && slot.PID != 0 {
					booting = append(booting, slot.PID)
				}
			}
			return len(booting) == 2
		})
		agent.Kill()
		if result := <-ended; result.Code != 1 {
			t.Errorf("the reload that was cut short gave %+v, want exit status 1", result)
		}

		b.StartAgent()
		if state, pids := b.App(shop).State, b.PIDs(shop); state != admin.AppDeploying || !slices.Equal(pids, old) {
			t.Fatalf("the app is %s with %v, want deploying with %v", state, pids, old)
		}
		b.WriteFile("app/open", "")
		checkSameWorkers(t, b, slices.Sorted(slices.Values(booting)))
		load.WaitMore(4)
		load.Check()
	})
}

// overload is more than two workers of eagerWorkers should carry.
var overload = testbed.Traffic{Address: shopAddress, Clients: 6, Delay: 200 * time.Millisecond}

// eagerWorkers would grow in every window of overload, but for what rules adds.
func eagerWorkers(most int, rules string) string {
	return fmt.Sprintf(`{min: 1, max: %d, target_concurrency: 1, autoscale: auto,
          scaling: {type: threshold, min_requests: 1, up_windows: 1, %s}}`, most, rules)
}

// checkHeldAcrossKill expects the next agent to hold the target under overload, and to say why.
func checkHeldAcrossKill(t *testing.T, b *testbed.Bed, agent *testbed.Agent, target int, why string) {
	t.Helper()
	workers := waitAgreement(b, target)
	agent.Kill()
	b.StartAgent()
	waitWindows(b, 1)
	b.WaitApp(shop, "is held by its "+why, func(app admin.App) bool {
		if app.Target != target {
			t.Fatalf("the target went from %d to %d: %q", target, app.Target, app.Why)
		}
		return app.Window.InFlight >= float64(target) && strings.Contains(strings.Join(app.Why, " "), why)
	})
	checkSameWorkers(t, b, workers)
}

func TestCooldownOutlastsTheAgent(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := b.Serve(shopConfig(nodeRuntime, eagerWorkers(3, "up_cooldown: 1h, rollback: off")))
		b.WaitReady(shop, 1)
		load := b.StartLoad(overload)
		checkHeldAcrossKill(t, b, agent, 2, "cooldown")
		load.Check()
	})
}

func TestSuppressionOutlastsTheAgent(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := b.Serve(shopConfig(nodeRuntime, eagerWorkers(2, "up_cooldown: 0s")))
		b.WaitReady(shop, 1)
		load := b.StartLoad(overload)
		outcomes := 0
		b.WaitFor("errors at two workers have rolled the scale-up back", func() bool {
			if n := len(b.Entries(shop, "outcome")); n > outcomes {
				outcomes = n // a stall spoilt the comparison, so it is made again
				b.Ctl("scale", shop, "1")
			} else if b.App(shop).Target == 2 {
				response, err := b.Client().Get("http://" + shopAddress + "/?status=500")
				b.Must(err)
				b.Must(response.Body.Close())
			}
			return len(b.Entries(shop, "rolled_back")) > 0
		})
		checkHeldAcrossKill(t, b, agent, 1, "suppress")
		load.Check()
	})
}
