//go:build bench

package bench

import (
	"encoding/json"
	"fmt"

	"github.com/scalws/scalws/test/internal/testbed"
)

// A forecast is what `scalwsctl simulate --json` says of one policy.
type forecast struct {
	Requests    int     `json:"requests"`
	LatePct     float64 `json:"late_pct"`
	P99Ms       float64 `json:"p99_ms"`
	MeanWorkers float64 `json:"mean_workers"`
	Changes     int     `json:"changes"`
}

func (f forecast) String() string {
	return fmt.Sprintf("%d requests, %.1f %% late, p99 %.0f ms, mean workers %.2f, %d changes", f.Requests, f.LatePct, f.P99Ms, f.MeanWorkers, f.Changes)
}

// simulate runs the bed's configuration of the workload on a file of that many requests.
func simulate(b *testbed.Bed, file string, requests int, flags ...string) (f forecast, _ cost) {
	args := append([]string{"simulate", "--config", b.ConfigFile, "--app", workloadID, "--trace", file, "--json"}, flags...)
	output, c, err := runCosted(b.Command(b.Binary("scalwsctl"), args...))
	b.Must(err)
	b.Must(json.Unmarshal([]byte(output), &f))
	if f.Requests != requests {
		b.Must(fmt.Errorf("%s has %d requests, but the simulation says %s", file, requests, output))
	}
	return f, c
}
