//go:build bench

package bench

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/test/internal/testbed"
)

// writeWeek writes a recording as the first release left it, with one peak. Each window has so many extra snapshots before it.
func writeWeek(b *testbed.Bed, extras int) (segments int) {
	const window, perSegment = 10 * time.Second, 10_000
	dir, at := b.StateDir+"/recordings/acme.shop", time.Now().Add(-7*24*time.Hour+time.Hour).Truncate(window)
	b.Must(os.MkdirAll(dir, 0o700))
	for n := 0; time.Since(at) > window; segments++ {
		file, err := os.Create(filepath.Join(dir, at.UTC().Format("20060102T150405.000Z.jsonl.gz")))
		b.Must(err)
		zipper, _ := gzip.NewWriterLevel(file, gzip.BestSpeed)
		w := bufio.NewWriter(zipper)
		fmt.Fprintln(w, `{"format":"scalws-recording","version":1}`)
		for range perSegment {
			n, at = n+1, at.Add(window/time.Duration(extras+1))
			s := policy.Snapshot{
				Time: at.UTC(), App: workloadID, Extra: n%(extras+1) != 0, Requests: 100 + n%17, P50Ms: 20.5 + float64(n%7), P95Ms: 80.25 + float64(n%31),
				InFlight: float64(n%1000) / 777, ServiceMs: 21.125, Ready: 2, Target: 2, CPUUsed: new(0.25), CPUAvailable: new(2.0), MemoryPressure: new(float64(n%997) / 997),
			}
			if n == 1000*(extras+1) {
				s.Requests = 99_999
			}
			if time.Since(at) > 0 {
				b.Must(json.NewEncoder(w).Encode(s))
			}
		}
		b.Must(w.Flush())
		b.Must(zipper.Close())
		b.Must(file.Close())
	}
	return segments
}

func TestHistorySpeed(t *testing.T) {
	for _, extras := range []int{0, 19} {
		runAlone(t, fmt.Sprint("extras-", extras), func(t *testing.T, b *testbed.Bed) string {
			sleeper.install(b)
			segments := writeWeek(b, extras)
			agent := b.Serve(scalwsDemand.config(sleeper))
			load := func() time.Duration {
				var history admin.History
				began := time.Now()
				b.GetJSON("http://"+b.Admin+"/history?app=shop&since=7d&points=1000", &history)
				if !slices.ContainsFunc(history.Windows[workloadID], func(p admin.Point) bool { return p.Requests == 99_999 }) {
					t.Error("the peak is lost")
				}
				return time.Since(began).Round(time.Millisecond)
			}
			first := load()
			b.WaitFor("each segment has its digest", func() bool {
				digests, _ := filepath.Glob(b.StateDir + "/recordings/acme.shop/*.windows1")
				return len(digests) >= segments
			})
			took := load()
			goal(t, took < time.Second, "a week loads in %v (goal: under 1 s); before the agent had made its digests, in %v", took, first)
			status := b.Lines(fmt.Sprintf("/proc/%d/status", agent.PID()))
			return status[slices.IndexFunc(status, func(line string) bool { return len(line) > 5 && line[:5] == "VmHWM" })]
		})
	}
}
