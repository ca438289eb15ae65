//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const forkRounds = 21

// TestFork times forks of the storefront, which here answers without waiting.
func TestFork(t *testing.T) {
	w := storefront.with(map[string]string{"WAIT_MS": "0"})
	w.preload = true
	testbed.Need(t, w.needs())
	config := func(workers string) string {
		return fmt.Sprintf("tenants: {acme: {apps: {shop: {listen: %q, runtime: %s, workers: %s}}}}", workloadAddress, w.runtime(), workers)
	}
	report := func(t *testing.T, what string, most float64, times []float64) {
		goal(t, median(times) < most, "%s: median %.0f ms, from %.0f to %.0f (goal: a median under %.0f)", what, median(times), slices.Min(times), slices.Max(times), most)
	}
	runAlone(t, "scale", func(t *testing.T, b *testbed.Bed) string {
		w.install(b)
		b.Serve(config("{min: 1, max: 16, autoscale: off}"))
		var one, many []float64
		for range forkRounds {
			one, many = append(one, timeForks(b, 1)), append(many, timeForks(b, 15))
		}
		report(t, "one fork", 50, one)
		report(t, "15 forks", 400, many)
		return fmt.Sprintf("one fork: median %.0f ms; 15 forks: median %.0f ms", median(one), median(many))
	})
	runAlone(t, "wake", func(t *testing.T, b *testbed.Bed) string {
		w.install(b)
		b.Serve(config("{min: 0, max: 1, idle_timeout: 500ms}"))
		var times []float64
		for range forkRounds {
			b.WaitApp(workloadID, "sleeps with its template, and no proxy", func(app admin.App) bool {
				return len(app.Slots) == 0 && len(app.Templates) == 1 && app.Templates[0].State == admin.SlotStandby && len(b.ActiveUnits("scalws_proxy-*.service")) == 0
			})
			began := time.Now()
			if !post(t.Context(), b.Client(), workloadAddress) {
				t.Fatal("the request that was to wake the app failed")
			}
			times = append(times, time.Since(began).Seconds()*1000)
		}
		report(t, "a wake", 100, times)
		return fmt.Sprintf("a wake: median %.0f ms", median(times))
	})
	logHostLoad(t)
}

// timeForks returns the milliseconds from the decision to add n workers until the last has answered its first request, which is its probe.
func timeForks(b *testbed.Bed, n int) float64 {
	b.Ctl("scale", workloadID, "1")
	b.WaitForked(workloadID, 1)
	b.Ctl("scale", workloadID, strconv.Itoa(1+n))
	app := b.WaitForked(workloadID, 1+n)
	entries := b.Entries(workloadID, "applied")
	last := slices.MaxFunc(app.Slots, func(x, y admin.Slot) int { return x.Since.Compare(y.Since) })
	return last.Since.Sub(entries[len(entries)-1].Time).Seconds() * 1000
}
