//go:build bench

package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// TestFirstJob times a job from its arrival, with no worker, to its start. The delays spread the arrivals over the probe's interval.
func TestFirstJob(t *testing.T) {
	const every, rounds = 500 * time.Millisecond, 15
	testbed.Run(t, func(b *testbed.Bed) {
		q, dir, jobs := b.NewQueue(), b.Release("1"), 0
		timeJob := func(start func()) time.Duration {
			jobs++
			began := time.Now()
			q.Add(fmt.Sprint(jobs), "0")
			for start(); len(q.Log("begun")) < jobs; time.Sleep(time.Millisecond) {
			}
			return time.Since(began)
		}
		var boots []float64
		for range rounds {
			worker := b.Command("env", "-C", dir, "QUEUE="+q.Dir, "node", "worker.js")
			boots = append(boots, timeJob(func() { b.Must(worker.Start()) }).Seconds())
			b.WaitFor("the job is done", func() bool { files, _ := os.ReadDir(q.Dir + "/running"); return len(files) == 0 })
			_, _ = worker.Process.Kill(), worker.Wait()
		}
		b.Serve(testbed.AppsConfig(fmt.Sprintf(`shop:
  runtime: {type: node, directory: %q, env: {QUEUE: %q}}
  background: {mail: {command: [node, worker.js], workers: {min: 0, scaling: {hold: 100ms}}, backlog: {command: [./count], every: %v}}}
`, dir, q.Dir, every)))
		var longest time.Duration
		for round := range rounds {
			b.WaitApp("acme/shop.mail", "is idle", func(a admin.App) bool { return a.Backlog != nil && a.Target == 0 && len(a.Slots) == 0 })
			time.Sleep(every * time.Duration(round) / rounds)
			longest = max(longest, timeJob(func() {}))
		}
		boot := time.Duration(median(boots) * float64(time.Second))
		goal(t, longest <= every+boot+200*time.Millisecond, "the slowest first job began after %d ms (goal: within %v, a boot of %d ms, and 200 ms)",
			longest.Milliseconds(), every, boot.Milliseconds())
	})
}

// TestIdleProbes counts the probes' cgroups, which hold their commands too, and the agent. Its peer runs the same commands from a shell.
func TestIdleProbes(t *testing.T) {
	testbed.Need(t, testbed.Program("redis-server", "redis-server"))
	const probes, span = 100, 30 * time.Second
	testbed.Run(t, func(b *testbed.Bed) {
		b.StartRedis()
		peer := b.Command("sh", "-c", "for i in $(seq 500); do redis-cli llen mail; done")
		b.Must(peer.Run())
		t.Logf("        redis-cli alone takes %.2f ms of CPU a call", (peer.ProcessState.UserTime()+peer.ProcessState.SystemTime()).Seconds()*1000/500)
		agent := b.Serve("")
		for _, c := range []struct{ command, every string }{
			{"[redis-cli, -r, -1, -i, 2, llen, mail]", "2s"}, {"[redis-cli, llen, mail]", "10s"}, {"[redis-cli, llen, mail]", "2s"},
		} {
			config := "tenants:\n  acme:\n    apps:\n"
			for i := range probes {
				config += fmt.Sprintf("      app%d: {runtime: {type: exec, directory: /}, background: {mail: {command: [sleep, 1], workers: {min: 0}, backlog: {command: %s, every: %s}}}}\n",
					i, c.command, c.every)
			}
			b.WriteConfig(config)
			b.Ctl("reload")
			b.WaitFor("every probe has spoken", func() bool {
				known := 0
				for _, app := range b.Status().Apps {
					if app.Background[0].Backlog != nil {
						known++
					}
				}
				return known == probes && len(b.ActiveUnits("scalws-*-backlog.service")) == probes
			})
			stat := "/sys/fs/cgroup" + b.Property("scalws-acme.slice", "ControlGroup") + "/cpu.stat"
			spent := func() (slice, own time.Duration) {
				micros, err := strconv.Atoi(strings.TrimPrefix(b.Lines(stat)[0], "usage_usec "))
				b.Must(err)
				return time.Duration(micros) * time.Microsecond, cpuSpent(b, agent.PID())
			}
			sliceBefore, ownBefore := spent()
			time.Sleep(span)
			slice, own := spent()
			slicePct, ownPct := 100*(slice-sliceBefore).Seconds()/span.Seconds(), 100*(own-ownBefore).Seconds()/span.Seconds()
			goal(t, slicePct+ownPct < 5, "%s every %s: %.1f %% of a core in the probes, and %.1f %% in scalwsd (goal: under 5 %% in all)", c.command, c.every, slicePct, ownPct)
		}
	})
}
