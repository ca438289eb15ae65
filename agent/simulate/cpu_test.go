package simulate

import (
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/config"
)

func TestWorkersShareTheCoresAndBootInTurn(t *testing.T) {
	p := &scripted{by: []int{3}}
	m := scriptedModel(p, 2, 1, 600*ms)
	m.opts.BootCPU, m.processor.cores = 400*ms, 1
	// Two requests on one core take 400 ms over their 200 ms each, and then wait for 100 ms.
	for range 2 {
		m.arrive(request{service: 300 * ms, cpu: 200 * ms})
	}
	// The boots begin at 1 s, 1.4 s and 1.8 s.
	got := m.finish(3 * time.Second)
	if want := (2*3 + 2 + 1.6 + 1.2) / 3; got.P99Ms != 500 || got.MeanWorkers != round(want) {
		t.Errorf("got %+v, want a p99 of 500 ms and %v workers", got, want)
	}
	first, second := p.seen[0], p.seen[1]
	if *first.CPUUsed != 0.4 || *first.CPUWaiting != 0.4 || *first.CPUAvailable != 1 || *first.RequestCPUMs != 200 || *first.RequestWaitMs != 200 {
		t.Errorf("the first window is %+v", first)
	}
	if *second.CPUUsed != 0 || second.Ready != 4 {
		t.Errorf("the window of the boots has a CPU use of %v and %d ready, want 0 and 4", *second.CPUUsed, second.Ready)
	}
}

func TestAnExportBringsItsCPU(t *testing.T) {
	cfg, err := config.Parse([]config.Source{{Path: "/a.yaml", Text: `tenants: {a: {apps: {b: {listen: ":80", runtime: {type: exec, directory: /, command: x},
  workers: {max: 16, max_concurrency: 1, target_concurrency: 1, scaling: {type: demand}}}}}}`}})
	if err != nil {
		t.Fatal(err)
	}
	own, _ := Configured(cfg.Apps()[0])
	const window = `{"time": "2026-01-01T00:00:10Z", "requests": 1500, "service_ms": 100`
	for fields, want := range map[string]int{`}`: 16, `, "request_cpu_ms": 20, "request_wait_ms": 80, "cpu_available": 2}`: 2} {
		report, err := Run(cfg.Apps()[0], []Policy{own}, "export", strings.NewReader(window+fields), Options{BootTime: time.Second, SLO: time.Second})
		if err != nil || report.Results[0].PeakWorkers != want {
			t.Errorf("with %s: got %+v, %v; want a peak of %d workers", fields, report, err, want)
		}
	}
}
