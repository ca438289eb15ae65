package simulate

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/policy"
)

const ms = time.Millisecond

// scripted wishes for by[i] in window i, and keeps the snapshots.
type scripted struct {
	by   []int
	seen []policy.Snapshot
	err  error
}

func (*scripted) Name() string               { return "scripted" }
func (*scripted) DefaultRules() policy.Rules { return policy.Rules{Rollback: policy.RollbackOff} }

func (p *scripted) Evaluate(in policy.Input) (policy.Wish, error) {
	if !in.WantReason {
		p.seen = append(p.seen, in.Snapshot)
	}
	if i := len(p.seen) - 1; i < len(p.by) {
		return policy.Wish{By: p.by[i]}, nil
	}
	return policy.Wish{}, p.err
}

func TestModel(t *testing.T) {
	for _, c := range []struct {
		name                 string
		min, concurrency     int
		queue                config.Queue
		boot, service, until time.Duration
		by                   []int
		arrivals             []time.Duration
		want                 Result
	}{{
		name: "one worker answers at 250, 500, 750 and 1000 ms",
		min:  1, concurrency: 1, service: 250 * ms, until: time.Second, arrivals: []time.Duration{0, 0, 0, 0},
		want: Result{Requests: 4, Late: 2, LatePct: 50, P99Ms: 1000, MeanWorkers: 1, PeakWorkers: 1},
	}, {
		name: "two workers of two places leave the fifth to wait",
		min:  2, concurrency: 2, service: 300 * ms, until: time.Second, arrivals: []time.Duration{0, 0, 0, 0, 0},
		want: Result{Requests: 5, Late: 1, LatePct: 20, P99Ms: 600, MeanWorkers: 2, PeakWorkers: 2},
	}, {
		name: "the fourth finds the queue full, and the third times out",
		min:  1, concurrency: 1, queue: config.Queue{Size: 2, Timeout: 150 * ms},
		service: 100 * ms, until: time.Second, arrivals: []time.Duration{0, 0, 0, 0},
		want: Result{Requests: 4, Late: 2, Failed: 2, LatePct: 50, P99Ms: 200, MeanWorkers: 1, PeakWorkers: 1},
	}, {
		name: "two boot side by side from 1 s, and take the queue at 1.5 s",
		min:  1, concurrency: 1, boot: 500 * ms, service: 2 * time.Second, until: 4 * time.Second, by: []int{2}, arrivals: []time.Duration{0, 0, 0},
		want: Result{Requests: 3, Late: 3, LatePct: 100, P99Ms: 3500, MeanWorkers: (1 + 3*3) / 4.0, PeakWorkers: 3, Changes: 1},
	}, {
		name: "the booting worker goes first, at 2 s",
		min:  1, concurrency: 1, boot: 9 * time.Second, service: 100 * ms, until: 4 * time.Second, by: []int{1, -1}, arrivals: []time.Duration{3 * time.Second},
		want: Result{Requests: 1, P99Ms: 100, MeanWorkers: (4 + 1) / 4.0, PeakWorkers: 2, Changes: 2},
	}, {
		name: "the least loaded takes a request, and drains from 2 s to 3.5 s",
		min:  1, concurrency: 2, service: 2 * time.Second, until: 5 * time.Second, by: []int{1, -1}, arrivals: []time.Duration{1200 * ms, 1500 * ms},
		want: Result{Requests: 2, Late: 2, LatePct: 100, P99Ms: 2000, MeanWorkers: (5 + 2.5) / 5, PeakWorkers: 2, Changes: 2},
	}, {
		name: "a draining worker is taken back at 3 s",
		min:  1, concurrency: 2, boot: 400 * ms, service: 2 * time.Second, until: 5 * time.Second, by: []int{1, -1, 1}, arrivals: []time.Duration{1200 * ms, 1500 * ms},
		want: Result{Requests: 2, Late: 2, LatePct: 100, P99Ms: 2000, MeanWorkers: (5 + 4) / 5.0, PeakWorkers: 2, Changes: 3},
	}} {
		t.Run(c.name, func(t *testing.T) {
			m := scriptedModel(&scripted{by: c.by}, c.min, c.concurrency, c.boot)
			if c.queue.Size > 0 {
				m.app.Queue = c.queue
			}
			for _, at := range c.arrivals {
				m.arrive(request{arrived: at, service: c.service})
			}
			got := m.finish(c.until)
			got.Workers = nil
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func scriptedModel(p *scripted, least, concurrency int, boot time.Duration) *model {
	app := &config.App{Queue: config.Queue{Size: 100, Timeout: time.Minute}}
	scaling := policy.Config{Min: least, Max: 9, TargetConcurrency: 1, Interval: time.Second, Policy: p, Rules: p.DefaultRules()}
	return newModel(app, Policy{Scaling: scaling}, &Options{Concurrency: concurrency, BootTime: boot, SLO: 500 * ms})
}

func TestSnapshotCountsAsTheProxyDoes(t *testing.T) {
	p := &scripted{err: errors.New("boom")}
	m := scriptedModel(p, 1, 1, 0)
	m.app.Queue.Size = 1
	for range 3 {
		m.arrive(request{arrived: 100 * ms, service: 600 * ms})
	}
	result := m.finish(2 * time.Second)
	// One is served from 0.1 s to 0.7 s, one waits for it and ends at 1.3 s, and one is refused.
	s := p.seen[0]
	got := []float64{float64(s.Requests), float64(s.Rejected), s.ErrorRatio, s.InFlight, s.Queued, s.ServiceMs, p.seen[1].InFlight}
	if want := []float64{3, 1, 0.5, 1.5, 0.6, 600, 0.3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if want := "At 1s: Policy scripted failed, so the target stays at 1: boom."; result.Failure != want {
		t.Errorf("got %q, want %q", result.Failure, want)
	}
}

func TestAgendaSorts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ends := rapid.SliceOf(rapid.IntRange(0, 50)).Draw(t, "ends")
		var a agenda
		for _, end := range ends {
			a.push(request{ends: time.Duration(end)})
		}
		for _, want := range slices.Sorted(slices.Values(ends)) {
			if got := a.pop().ends; got != time.Duration(want) {
				t.Fatalf("got %d, want %d", got, want)
			}
		}
	})
}

func TestSeriesKeepsItsShapeAsItWidens(t *testing.T) {
	var s Series
	s.add(0, 1024*time.Second, 2)
	s.add(1024*time.Second, 1536*time.Second, 8)
	if got, want := s.over(3072*time.Second).Means(3), []float64{2, 4, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestP99IsTheNearestRank(t *testing.T) {
	var l latencies
	for i := range 100 {
		l.add(time.Duration(i+1) * ms)
	}
	if got := l.p99(); got != 99*ms {
		t.Errorf("got %v", got)
	}
}
