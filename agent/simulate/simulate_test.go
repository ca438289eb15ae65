package simulate

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/config"
)

func shop(t testing.TB, workers string) (*config.Config, *config.App) {
	t.Helper()
	cfg, err := config.Parse([]config.Source{{Path: "scalws.yaml", Text: `
server: {optimizer: {interval: 1s}}
tenants: {acme: {apps: {shop: {listen: "127.0.0.1:8080", runtime: {type: exec, directory: /srv, command: [./shop]}, workers: {` + workers + `}}}}}`}})
	if err != nil {
		t.Fatal(err)
	}
	return cfg, cfg.Apps()[0]
}

const tracking = "max: 20, target_concurrency: 1, scaling: {type: target-tracking}"

var usual = Options{ServiceTime: 50 * ms, BootTime: time.Second, SLO: 500 * ms}

func run(t testing.TB, workers, trace string, opts Options) (Result, error) {
	t.Helper()
	_, app := shop(t, workers)
	own, _ := Configured(app)
	report, err := Run(app, []Policy{own}, "t", strings.NewReader(trace), opts)
	if err != nil {
		return Result{}, err
	}
	report.Results[0].Workers = nil
	return report.Results[0], nil
}

func TestEveryKindOfTraceAgreesEveryTime(t *testing.T) {
	var csv, export strings.Builder
	var log []string
	for second := range 900 {
		n, at := second%3+60*(second/20%2)+1, time.Date(2026, 1, 31, 23, 59, second, 0, time.UTC)
		fmt.Fprintf(&csv, "%d,%d\n", second, n)
		const snapshot = `{"time":%q,"app":"acme/shop","requests":%d,"service_ms":50,%s}` + "\n"
		fmt.Fprintf(&export, snapshot, at.Add(100*ms).Format(time.RFC3339Nano), 9, `"extra":true`)
		fmt.Fprintf(&export, snapshot, at.Add(time.Second).Format(time.RFC3339), n, `"engine":{"failing":true}`)
		for range n {
			log = append(log, at.Format(`::1 - - [02/Jan/2006:15:04:05 -0700] "GET / HTTP/1.1" `)+"200 5\n")
		}
	}
	for lines := range slices.Chunk(log, 100) {
		slices.Reverse(lines)
	}
	want, err := run(t, tracking, csv.String(), usual)
	if err != nil || want.Requests != int64(len(log)) || want.Changes == 0 || want.Late == 0 {
		t.Fatalf("got %+v, %v", want, err)
	}
	for kind, trace := range map[string]string{"csv": csv.String(), "log": strings.Join(log, ""), "export": export.String()} {
		opts := usual
		if kind == "export" {
			opts.ServiceTime = 0
		}
		if got, err := run(t, tracking, trace, opts); got != want {
			t.Errorf("%s: got %+v, %v; want %+v", kind, got, err, want)
		}
	}
}

// One worker with a fixed service time is an M/D/1 queue. By Erlang's formula, the share
// that waits longer than one service time is 1 - (1 - ρ) e^ρ.
func TestArrivalsAreRandom(t *testing.T) {
	got, err := run(t, "max: 1, max_concurrency: 1", "0,50000\n5000,50000\n", Options{ServiceTime: 50 * ms, SLO: 100 * ms})
	if want := 100 * (1 - 0.5*math.Exp(0.5)); err != nil || math.Abs(got.LatePct-want) > 0.5 {
		t.Errorf("got %v%% late, %v; want %v%%", got.LatePct, err, want)
	}
}

func TestSkipLengthAndScale(t *testing.T) {
	opts := usual
	opts.Skip, opts.Length, opts.Scale = 15*time.Second, 10*time.Second, 1.5
	got, err := run(t, tracking, "0,100\n10,20\n20,40\n30,1000\n", opts)
	if want := (20/2 + 40/2) * 1.5; err != nil || float64(got.Requests) != want {
		t.Errorf("got %d requests, %v; want %v", got.Requests, err, want)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		trace string
		opts  Options
		want  string
	}{
		{"0,1\n1,1\n999999999999,1\n", usual, "t:3: the trace runs past 115 days"},
		{"- [01/Jan/2026:00:00:00 +0000]\n- [01/Jan/2036:00:00:00 +0000]\n", usual, "t:2: the trace runs past"},
		{"0,1\n1,99999999999\n", usual, "t:2: the trace has over 10^9 requests"},
		{"0,1\n", Options{}, "give --service-time"},
		{"0,1\n", Options{Skip: time.Minute}, "t lasts 1s, so --skip 1m0s leaves nothing"},
		{"0,1\n", Options{BootTime: time.Hour}, "workers.start_timeout"},
		{"0,1\n", Options{ServiceTime: time.Hour}, "response_timeout"},
	} {
		if _, err := run(t, tracking, c.trace, c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.trace, err, c.want)
		}
	}
}

func TestCompared(t *testing.T) {
	const steps = "{type: step, steps: [{above: 0.9, by: 4}, {below: 0.1, by: -3}]}"
	for _, c := range []struct {
		workers     string
		lists, want []string
	}{
		{"", nil, []string{"threshold*", "target-tracking", "demand", "none"}},
		{"scaling: {up_at: 0.5}", []string{","}, []string{"threshold*", "{type: threshold}", "target-tracking", "demand", "none"}},
		{"scaling: " + steps, []string{"none, " + steps, "step"}, []string{"none", steps, "step*"}},
	} {
		cfg, app := shop(t, c.workers)
		policies, err := Compared(cfg, app, c.lists)
		var got []string
		for _, p := range policies {
			if p.Configured {
				p.Name += "*"
			}
			got = append(got, p.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}
