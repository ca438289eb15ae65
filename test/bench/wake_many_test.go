//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	wokenApps, wokenPerTenant = 30, 5
	// wakeTimeout leaves a slow host time for all the boots, one after another.
	wakeTimeout = 3 * time.Minute

	neighbourWorkers = 3
	neighbourPeriod  = 50 * time.Millisecond
	baselineLength   = 10 * time.Second

	sleepingApp = `      app%d:
        listen: %s
        queue: {timeout: %s}
        runtime: %s
        workers: {min: 0, max: 1, idle_timeout: %s, autoscale: auto, scaling: {type: demand}}
`
	// A deploy boots each app once. This app stands in until they sleep, because it boots quickly.
	placeholderApp = `def application(environ, start_response):
    start_response("200 OK", [])
    return []
`
)

var (
	// The neighbour computes, since an app that only waits would hardly notice busy cores.
	neighbour = storefront.with(map[string]string{"WAIT_MS": "50", "BURN_MS": "10"})
	// woken has a directory apart from the neighbour's, which holds the placeholder at first.
	woken = workload{app: "woken"}
)

// A massWake is the result of waking many apps at once. Its times are in seconds, from request to answer.
type massWake struct {
	Alone, First, Median, Last float64
	// Failed counts the neighbour's requests too.
	Failed int
	// These are the neighbour's p99.
	BeforeMs, DuringMs float64
}

func (w massWake) String() string {
	return fmt.Sprintf("one alone %.2f s; of %d, the first %.2f s, the median %.2f s, the last %.2f s; %d failed; the neighbour's p99 %.0f ms before, %.0f ms during",
		w.Alone, wokenApps, w.First, w.Median, w.Last, w.Failed, w.BeforeMs, w.DuringMs)
}

func TestWakeMany(t *testing.T) {
	testbed.Need(t, storefront.needs())
	runs := repeat(t, measureMassWake)
	if len(runs) == 0 {
		return
	}
	all := massWake{
		Alone:    medianOf(runs, func(w massWake) float64 { return w.Alone }),
		First:    medianOf(runs, func(w massWake) float64 { return w.First }),
		Median:   medianOf(runs, func(w massWake) float64 { return w.Median }),
		Last:     medianOf(runs, func(w massWake) float64 { return w.Last }),
		BeforeMs: medianOf(runs, func(w massWake) float64 { return w.BeforeMs }),
		DuringMs: medianOf(runs, func(w massWake) float64 { return w.DuringMs }),
	}
	for _, w := range runs {
		all.Failed += w.Failed
	}
	t.Logf("median of %d, failures summed: %s", len(runs), all)
	logHostLoad(t)
	goal(t, all.First <= 3*all.Alone, "the first answers after %.1f boot times (goal: at most 3)", all.First/all.Alone)
	goal(t, all.Failed == 0, "%d failed (goal: none)", all.Failed)
	goal(t, all.DuringMs <= 2*all.BeforeMs, "the neighbour's p99 is %.2f times what it was (goal: at most 2)", all.DuringMs/all.BeforeMs)
}

func measureMassWake(t *testing.T, b *testbed.Bed) massWake {
	deployAsleep(t, b)
	alone := wakeAtOnce(t.Context(), wokenApps, wokenApps+1)[0]
	if !alone.ok {
		t.Fatal("the request that was to wake one app alone failed")
	}

	ctx, stopLoad := context.WithCancel(t.Context())
	defer stopLoad()
	start, driven := time.Now(), make(chan []reply, 1)
	go func() {
		driven <- drive(ctx, workloadAddress, steadyTrace(neighbourPeriod, baselineLength+wakeTimeout), start)
	}()
	sleepUntil(ctx, start.Add(baselineLength))
	wakes := wakeAtOnce(ctx, 0, wokenApps)
	stopLoad()
	replies := <-driven

	split := int(baselineLength / neighbourPeriod)
	if len(replies) <= split {
		t.Fatalf("the wakes ended before the neighbour was asked again: %s", summarise(wakes))
	}
	var times []float64
	for _, r := range wakes {
		times = append(times, r.latency.Seconds())
	}
	return massWake{
		Alone: alone.latency.Seconds(), First: slices.Min(times), Median: median(times), Last: slices.Max(times),
		Failed:   summarise(wakes).Failed + summarise(replies).Failed,
		BeforeMs: summarise(replies[:split]).P99Ms, DuringMs: summarise(replies[split:]).P99Ms,
	}
}

// deployAsleep leaves the neighbour running, and one more than wokenApps storefronts asleep.
func deployAsleep(t *testing.T, b *testbed.Bed) {
	b.Patience = wakeTimeout
	source, err := os.ReadFile(filepath.Join(neighbour.install(b), "app.py"))
	b.Must(err)
	b.WriteFile(woken.app+"/app.py", placeholderApp)
	asleep := func() bool {
		slots := 0
		for _, app := range b.Status().Apps {
			if app.ID != workloadID && app.State != admin.AppSleeping {
				return false
			}
			slots += len(app.Slots)
		}
		return slots == neighbourWorkers && len(b.ActiveUnits("scalws_proxy-*.service")) <= 1
	}
	b.Serve(massWakeConfig(time.Second))
	b.WaitReady(workloadID, neighbourWorkers)
	awaitAnswer(t, b, workloadAddress)
	b.WaitFor("all but the neighbour sleep, with no proxy", asleep)

	b.WriteFile(woken.app+"/app.py", string(source))
	// A woken app must stay awake, or its exit would compete with the boots of the rest.
	b.WriteConfig(massWakeConfig(2 * wakeTimeout))
	b.Ctl("reload")
	if !asleep() {
		t.Fatal("changing idle_timeout woke an app")
	}
}

func massWakeConfig(idleTimeout time.Duration) string {
	var config strings.Builder
	config.WriteString(fixed(neighbourWorkers).config(neighbour))
	for i := range wokenApps + 1 {
		if i%wokenPerTenant == 0 {
			fmt.Fprintf(&config, "  tenant%d:\n    apps:\n", i/wokenPerTenant)
		}
		fmt.Fprintf(&config, sleepingApp, i, wokenAddress(i), wakeTimeout, woken.runtime(), idleTimeout)
	}
	return config.String()
}

func wokenAddress(i int) string { return fmt.Sprint("127.0.0.1:", 10000+i) }

// wakeAtOnce sends one request to each app numbered from first up to, but without, end.
func wakeAtOnce(ctx context.Context, first, end int) []reply {
	client, replies, began := freshClient(wakeTimeout), make([]reply, end-first), time.Now()
	var waking sync.WaitGroup
	for i := range replies {
		waking.Go(func() {
			ok := post(ctx, client, wokenAddress(first+i))
			replies[i] = reply{latency: time.Since(began), ok: ok}
		})
	}
	waking.Wait()
	return replies
}
