package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestBullMQLosesAndRepeatsNoJob(t *testing.T) {
	testbed.Need(t, testbed.Program("redis-server", "redis-server"))
	dir := npmApp(t, "bullmq")
	testbed.Run(t, func(b *testbed.Bed) {
		checkQueue(t, b, 2000, []string{"node", dir + "/enqueue.js"}, `{type: node, directory: "`+dir+`"}`, "[node, worker.js]", "BullMQ")
	})
}

// Debian 12's Celery drops the task that it is fetching as it stops, and the prefork pool can repeat one that it has done.
// Both happen with no supervisor too, so this runs the Celery and the pool that the manual advises.
func TestCeleryLosesAndRepeatsNoJob(t *testing.T) {
	testbed.Need(t, testbed.Program("redis-server", "redis-server"))
	python := newestPython(t)
	testbed.Run(t, func(b *testbed.Bed) {
		dir := b.InstallApp("celery", "celery")
		checkQueue(t, b, 300, []string{python + "/bin/python", dir + "/tasks.py"}, `{type: python, directory: "`+dir+`", venv: "`+python+`"}`,
			"[celery, -A, tasks, worker, --pool, solo, --without-mingle, --without-gossip, --without-heartbeat]", "Celery")
	})
}

// checkQueue sends the jobs in two bursts, each through growth from zero, a deploy, a killed agent and a shrink by hand.
// The backlog command is the manual's.
func checkQueue(t *testing.T, b *testbed.Bed, usualJobs int, enqueue []string, runtime, command, recipe string) {
	b.StartRedis()
	jobs, _ := strconv.Atoi(os.Getenv("QUEUE_JOBS"))
	jobs = cmp.Or(jobs, usualJobs)
	backlog := strings.ReplaceAll(b.Recipe("background.md", recipe), "\n", "\n      ")
	agent := b.Serve(testbed.AppsConfig(fmt.Sprintf(`shop:
  runtime: %s
  background:
    mail:
      command: %s
      workers: {min: 0, max: 3, scaling: {hold: 500ms}}
      %s  every: 200ms
`, runtime, command, backlog)))
	list := func(name string) []string { return strings.Fields(b.Output("redis-cli", "lrange", name, "0", "-1")) }
	awaitDone := func(n int) {
		for last := -1; last < n; {
			b.WaitFor("more jobs are done", func() bool {
				done, _ := strconv.Atoi(b.Output("redis-cli", "llen", "done"))
				if done < min(last+200, n) {
					return false
				}
				last = done
				return true
			})
		}
	}
	for _, first := range []int{0, jobs / 2} {
		b.WaitReady(mail, 0)
		b.Output(enqueue[0], enqueue[1], fmt.Sprint(first), fmt.Sprint(jobs/2))
		awaitDone(first + 1)
		b.Ctl("restart", "shop")
		agent.Kill()
		agent = b.StartAgent()
		b.Ctl("scale", "shop.mail", "1")
		agent.Kill()
		agent = b.StartAgent()
		awaitDone(first + jobs/2)
	}
	b.WaitReady(mail, 0)
	for _, name := range []string{"begun", "done"} {
		if all := list(name); len(all) != jobs || len(slices.Compact(slices.Sorted(slices.Values(all)))) != jobs {
			t.Errorf("%d jobs were %s, want each of %d once", len(all), name, jobs)
		}
	}
	if failures := b.Journal("SCALWS_EVENT=failed"); len(failures) > 0 {
		t.Errorf("the audit log has %v", failures)
	}
}
