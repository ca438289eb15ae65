package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/scalws/scalws/agent/simulate/internal/trace"
)

const (
	day         = 24 * time.Hour
	maxLength   = 366 * day
	maxWindows  = 10_000_000
	maxRequests = 1_000_000_000
	maxServing  = 1_000_000
	maxPolicies = 16
	// progressEvery is in requests, and in windows.
	progressEvery = 1 << 10
)

var errEnough = errors.New("the rest of the trace is not wanted")

// A feed turns buckets into arrivals, and gives each model the same ones.
type feed struct {
	name     string
	interval time.Duration
	opts     *Options
	models   []*model
	random   *rand.Rand

	// origin is the trace's start, plus what is skipped.
	origin time.Time
	begun  bool
	// length is how much of the trace has been read, and reached how much simulated.
	length, reached time.Duration
	// owed is the fraction of a request that scaling carries to the next bucket.
	owed     float64
	requests int64
	load     Series
}

func newFeed(name string, interval time.Duration, opts *Options) *feed {
	return &feed{name: name, interval: interval, opts: opts, random: rand.New(rand.NewPCG(1, 2)), owed: 0.5}
}

func (f *feed) take(b trace.Bucket) error {
	if !f.begun {
		f.origin, f.begun = b.Start.Add(f.opts.Skip), true
		for _, m := range f.models {
			m.origin = f.origin
		}
	}
	start, end := b.Start.Sub(f.origin), b.Start.Add(b.Width).Sub(f.origin)
	limit := cmp.Or(f.opts.Length, never)
	f.length = min(end, limit)
	if err := f.spread(b, start); err != nil {
		return fmt.Errorf("%s:%d: %w", f.name, b.Line, err)
	}
	if end >= limit {
		return errEnough
	}
	return nil
}

// spread makes the bucket's requests arrive at random, those between 0 and f.length.
func (f *feed) spread(b trace.Bucket, start time.Duration) error {
	if longest := min(f.interval, maxLength/maxWindows) * maxWindows; f.length > longest {
		return fmt.Errorf("the trace runs past %d days, the most at an interval of %v; mend this line's time, or take a part with --seconds", longest/day, f.interval)
	}
	from := max(start, 0)
	if f.length <= from {
		f.opts.Progress(f.reached, f.requests)
		return nil
	}
	share := float64(f.length-from) / float64(b.Width)
	n, owed := math.Modf(f.owed + float64(float64(b.Requests)*f.opts.Scale*share))
	f.owed = owed
	service := cmp.Or(f.opts.ServiceTime, b.Service)
	switch {
	case float64(f.requests)+n > maxRequests:
		return errors.New("the trace has over 10^9 requests; take a part with --seconds, or lower --scale")
	case n > 0 && service == 0:
		return errors.New("the trace does not say how long a request takes; give --service-time, such as 50ms")
	}
	width := f.length - from
	f.load.add(from, f.length, n/width.Seconds())
	// The earliest of k uniform draws leaves U^(1/k) of the bucket, so they come sorted with none held.
	for left := 1.0; n > 0; n-- {
		left *= math.Exp(-f.random.ExpFloat64() / n)
		at := from + min(time.Duration((1-left)*float64(width)), width-1)
		if err := f.arrive(request{arrived: max(at, f.reached), service: service}); err != nil {
			return err
		}
	}
	f.runUntil(f.length - 1)
	return nil
}

func (f *feed) arrive(r request) error {
	f.runUntil(r.arrived)
	for _, m := range f.models {
		if m.arrive(r); len(m.serving) > maxServing {
			return errors.New("over 10^6 requests are in service at once; lower --concurrency or --scale")
		}
	}
	if f.requests++; f.requests%progressEvery == 0 {
		f.opts.Progress(f.reached, f.requests)
	}
	return nil
}

// runUntil goes in steps, so that a long quiet stretch shows progress too.
func (f *feed) runUntil(t time.Duration) {
	step := progressEvery * f.interval
	for next := f.reached.Truncate(step) + step; next <= t; next += step {
		for _, m := range f.models {
			m.runUntil(next)
		}
		f.opts.Progress(next, f.requests)
	}
	f.reached = max(f.reached, t)
}
