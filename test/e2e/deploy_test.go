package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// gentleLoad keeps requests in flight at little cost.
func gentleLoad(b *testbed.Bed, address string) *testbed.Load {
	load := b.StartLoad(testbed.Traffic{Address: address, Delay: 60 * time.Millisecond, Pause: 60 * time.Millisecond, SlowPost: 200 * time.Millisecond})
	load.WaitMore(4)
	return load
}

// ctlRefuses expects exit status 1, with each of these in the message.
func ctlRefuses(t *testing.T, result testbed.Result, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if result.Code != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("exit status %d and %q, want 1 and %q", result.Code, result.Stderr, want)
		}
	}
}

// refusedAtStartTimeout expects a deploy to fail, at the latest when its start_timeout ends.
// On a busy host a short one ends before the program has got as far as wants say, so it is
// doubled until the refusal has them. The result is the number of deploys.
func refusedAtStartTimeout(t *testing.T, deploy func(startTimeout string) testbed.Result, wants ...string) (deploys int) {
	t.Helper()
	for timeout := 3 * time.Second; ; timeout *= 2 {
		result := deploy("start_timeout: " + timeout.String())
		deploys++
		lacks := func(want string) bool { return !strings.Contains(result.Stderr, want) }
		if !slices.ContainsFunc(wants, lacks) || lacks("start_timeout") || timeout > 20*time.Second {
			ctlRefuses(t, result, wants...)
			return deploys
		}
	}
}

func ctlInBackground(b *testbed.Bed, args ...string) <-chan testbed.Result {
	done := make(chan testbed.Result, 1)
	go func() { done <- b.TryCtl(args...) }()
	return done
}

func ctlSucceeded(t *testing.T, done <-chan testbed.Result) {
	t.Helper()
	if result := <-done; result.Code != 0 {
		t.Errorf("exit status %d: %s", result.Code, result.Stderr)
	}
}

func keptWorkers(t *testing.T, b *testbed.Bed, want []int) {
	t.Helper()
	if got := b.PIDs(shop); !slices.Equal(got, want) {
		t.Errorf("the workers are %v, want still %v", got, want)
	}
}

// flipRelease installs a release, and points the symlink "current" at it.
func flipRelease(b *testbed.Bed, name string) {
	dir := b.InstallApp("node", name)
	b.WriteFile(name+"/release", name)
	b.WriteFile(name+"/.env", "FROM_FILE="+name+"\n")
	b.Must(os.Symlink(dir, b.Path("next")))
	b.Must(os.Rename(b.Path("next"), b.Path("current")))
}

const currentRuntime = `{type: node, directory: "{{dir}}/current", command: [node, server.js], env_file: .env}`

func TestRevisionPinsItsReleaseUntilRestart(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		flipRelease(b, "v1")
		b.Serve(shopConfig(currentRuntime, `{min: 1, max: 2}`))
		b.WaitReady(shop, 1)
		load := gentleLoad(b, shopAddress)

		flipRelease(b, "v2")
		b.WriteFile("v1/.env", "FROM_FILE=edited\n")
		b.Ctl("reload")
		b.Ctl("scale", shop, "2")
		for _, pid := range b.PIDs(shop) {
			cwd, env := workerSetting(b, pid)
			if cwd != b.Path("v1") || !slices.Contains(env, "FROM_FILE=v1") {
				t.Errorf("after the flip, worker %d runs in %s with %q; want v1", pid, cwd, env)
			}
		}

		held := b.Hold(shopAddress)
		restart := ctlInBackground(b, "restart", shop)
		b.WaitFor("v2 answers", func() bool { return b.Get(shopAddress, "/").Release == "v2" })
		load.WaitMore(4)
		if len(restart) > 0 {
			t.Error("restart returned while old code still had a request")
		}
		b.Must(held.Finish())
		ctlSucceeded(t, restart)
		returned := time.Now()
		load.WaitMore(8)
		for _, e := range load.Check().All {
			if e.Start.After(returned) && e.Echo.Release != "v2" {
				t.Errorf("%s answered after restart had returned", e.Echo.Release)
			}
		}
		if got := b.Get(shopAddress, "/echo").Env["FROM_FILE"]; got != "v2" {
			t.Errorf("the env file gave %q, want v2", got)
		}
	})
}

func workerSetting(b *testbed.Bed, pid int) (cwd string, env []string) {
	dir := filepath.Join("/proc", strconv.Itoa(pid))
	cwd, err := os.Readlink(dir + "/cwd")
	b.Must(err)
	text, err := os.ReadFile(dir + "/environ")
	b.Must(err)
	return cwd, strings.Split(string(text), "\x00")
}

func TestFailedRevisionLeavesTheOldOneServing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(shopConfig(nodeRuntime, `{min: 1}`))
		old := b.WaitReady(shop, 1)
		pids, load := b.PIDs(shop), gentleLoad(b, shopAddress)

		b.WriteFile(filepath.Join(b.AppDir, "CRASH_AFTER_MS"), "0")
		ctlRefuses(t, b.TryCtl("restart", shop), "status 1", "crashing as told", "serves on")
		b.Must(os.Remove(filepath.Join(b.AppDir, "CRASH_AFTER_MS")))

		failures := 1
		for _, c := range []struct {
			runtime string
			wants   []string
		}{
			{`{type: exec, directory: "{{app}}", command: [sh, -c, "echo no database >&2; exit 3"]}`, []string{"status 3", "\n  no database"}},
			{nodeWithEnv(`{NEVER_READY: "1"}`), []string{"start_timeout", "503", "sample app: listening"}},
			{nodeWithEnv(`{LISTEN_PORT: "3000"}`), []string{"listens on port 3000"}},
		} {
			failures += refusedAtStartTimeout(t, func(startTimeout string) testbed.Result {
				b.WriteConfig(shopConfig(c.runtime, "{min: 1, "+startTimeout+"}"))
				return b.TryCtl("reload")
			}, c.wants...)
		}

		if app := b.WaitReady(shop, 1); app.Revision != old.Revision || len(app.Warnings) == 0 {
			t.Errorf("revision %s with the warnings %q, want %s and a warning", app.Revision, app.Warnings, old.Revision)
		}
		keptWorkers(t, b, pids)
		waitOnlyRevision(b, old.Revision)
		if failed := b.Entries(shop, "failed"); len(failed) != failures {
			t.Errorf("the failures audited are %+v, want %d", failed, failures)
		}
		load.Check()
	})
}

func nodeWithEnv(env string) string {
	return strings.TrimSuffix(nodeRuntime, "}") + ", env: " + env + "}"
}

func waitOnlyRevision(b *testbed.Bed, revision string) {
	b.Eventually(func() error {
		templates, _ := filepath.Glob(filepath.Join(b.UnitDir(), shopSlots))
		if len(templates) != 1 || !strings.Contains(templates[0], revision) {
			return fmt.Errorf("the templates are %q, want only that of %s", templates, revision)
		}
		return nil
	})
}

func TestLaterDeployReplacesAnUnfinishedOne(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(shopConfig(nodeRuntime, `{min: 1}`))
		b.WaitReady(shop, 1)
		pids, load := b.PIDs(shop), gentleLoad(b, shopAddress)
		stall := func() <-chan testbed.Result {
			b.WriteConfig(shopConfig(`{type: exec, directory: "{{app}}", command: [sleep, "600"]}`, `{min: 1}`))
			done := ctlInBackground(b, "reload")
			b.WaitApp(shop, "deploys", func(app admin.App) bool { return app.State == admin.AppDeploying })
			return done
		}

		stalled := stall()
		b.WriteConfig(shopConfig(nodeRuntime, `{min: 1}`))
		b.Ctl("reload")
		ctlRefuses(t, <-stalled, "a later change replaced this one")
		keptWorkers(t, b, pids)

		stalled = stall()
		b.WriteConfig(shopConfig(nodeWithEnv(`{COLOUR: blue}`), `{min: 1}`))
		first, second := ctlInBackground(b, "reload"), ctlInBackground(b, "reload")
		ctlSucceeded(t, first)
		ctlSucceeded(t, second)
		ctlRefuses(t, <-stalled, "a later change replaced this one")
		if got := b.Get(shopAddress, "/echo").Env["COLOUR"]; got != "blue" {
			t.Errorf("COLOUR is %q, want blue", got)
		}
		waitOnlyRevision(b, b.WaitReady(shop, 1).Revision)
		load.Check()
	})
}

func TestEarlierReleasesAreRemembered(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := b.Serve(shopConfig(nodeRuntime, `{}`))
		var want []string
		for range 2 {
			want = append([]string{b.WaitReady(shop, 1).Revision}, want...)
			b.Ctl("restart", "shop")
			agent.Stop()
			agent = b.StartAgent()
		}
		var record struct {
			Data []struct{ Revisions []struct{ ID string } }
		}
		text, err := os.ReadFile(filepath.Join(b.StateDir, "releases.acme.shop.json"))
		b.Must(errors.Join(err, json.Unmarshal(text, &record)))
		if got := record.Data; len(got) != 2 || got[0].Revisions[0].ID != want[0] || got[1].Revisions[0].ID != want[1] {
			t.Errorf("the earlier releases are %+v, want %q", got, want)
		}
	})
}
