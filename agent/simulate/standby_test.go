package simulate

import (
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/config"
)

func runWorkers(t *testing.T, workers, csv string) Result {
	t.Helper()
	return runApp(t, "type: exec, command: x", workers, csv)
}

func runApp(t *testing.T, runtime, workers, csv string) Result {
	t.Helper()
	cfg, err := config.Parse([]config.Source{{Path: "/a.yaml", Text: `tenants: {a: {apps: {b: {listen: ":80", runtime: {directory: /, ` + runtime + `},
  workers: {max: 16, max_concurrency: 1, target_concurrency: 1, ` + workers + `}}}}}`}})
	if err != nil {
		t.Fatal(err)
	}
	own, _ := Configured(cfg.Apps()[0])
	report, err := Run(cfg.Apps()[0], []Policy{own}, "trace", strings.NewReader("seconds,requests\n"+csv), Options{ServiceTime: 100 * ms, BootTime: time.Second, SLO: 500 * ms})
	if err != nil {
		t.Fatal(err)
	}
	return report.Results[0]
}

func TestAWakeTakesABootOrAThaw(t *testing.T) {
	for workers, want := range map[string]float64{"min: 1": 100, "min: 0": 1100, "min: 0, standby: 1": 110} {
		if got := runWorkers(t, workers+", idle_timeout: 5s", "0,0\n10,1\n20,0\n"); got.P99Ms != want {
			t.Errorf("with %s the request took %v ms, want %v", workers, got.P99Ms, want)
		}
	}
}

func TestDemandMeetsABurstInAFewChanges(t *testing.T) {
	const burst = "0,50\n10,1000\n20,1000\n30,50\n40,50\n50,50\n"
	booting, thawing := runWorkers(t, "scaling: {type: demand}", burst), runWorkers(t, "scaling: {type: demand}, standby: 15", burst)
	if booting.Failed > 0 || booting.LatePct > 12 || booting.Changes > 8 || booting.MeanWorkers > 10 || thawing.Late > 0 {
		t.Errorf("booting: %+v\nthawing: %+v", booting, thawing)
	}
}

func TestForksMeetABurstOnFewerWorkers(t *testing.T) {
	const burst, python = "0,50\n10,1000\n20,1000\n30,50\n40,50\n50,50\n", "type: python, app: a, process_pool: true"
	booting, forking := runApp(t, python, "scaling: {type: demand}", burst), runApp(t, python+", preload: true", "scaling: {type: demand}", burst)
	if booting.Late == 0 || forking.Late > 0 || forking.MeanWorkers > 0.85*booting.MeanWorkers {
		t.Errorf("booting: %+v\nforking: %+v", booting, forking)
	}
	if got := runApp(t, python+", preload: true", "min: 0, idle_timeout: 5s", "0,0\n10,1\n20,0\n"); got.P99Ms != 130 {
		t.Errorf("a wake by a fork took %v ms, want 130", got.P99Ms)
	}
}
