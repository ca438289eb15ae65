package simulate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/simulate/internal/trace"
)

const (
	quarter      = 15 * time.Minute
	quartersADay = int(day / quarter)
)

// A habit is the hours in which the app is busy day after day, as the value of workers.schedule. It is zero if there are none.
type habit struct {
	text    string
	workers int
}

// need is how many workers a bucket's requests keep busy.
func (t *tuner) need(b trace.Bucket) float64 {
	rate := float64(b.Requests) * t.opts.Scale / b.Width.Seconds()
	if t.opts.Concurrency == AnyConcurrency {
		return rate * cmp.Or(t.opts.RequestCPU, b.CPU).Seconds()
	}
	return rate * cmp.Or(t.opts.ServiceTime, b.Service).Seconds() / float64(t.opts.Concurrency)
}

// peakNeed takes the earlier part a second at a time at the finest, since two requests in a millisecond are no peak.
func (t *tuner) peakNeed() (peak float64) {
	var second time.Time
	var need float64
	for _, b := range t.within(t.earlier) {
		if start := b.Start.Truncate(time.Second); !start.Equal(second) {
			second, need = start, 0
		}
		need += t.need(b) * min(b.Width.Seconds(), 1)
		peak = max(peak, need)
	}
	return peak
}

// findHabit needs a whole day with real dates.
func (t *tuner) findHabit() habit {
	buckets := t.within(t.earlier)
	if t.earlier.length < day || buckets[0].Start.Year() < 2000 {
		return habit{}
	}
	zone := config.ZoneNamed(t.written["timezone"])
	needs := map[int64]float64{}
	for _, b := range buckets {
		needs[b.Start.Truncate(quarter).Unix()] += t.need(b) * min(b.Width, quarter).Seconds() / quarter.Seconds()
	}
	var weekdays, weekends [quartersADay][]float64
	begin := t.buckets[0].Start.Add(t.earlier.skip)
	for at := begin.Truncate(quarter); at.Before(begin.Add(t.earlier.length)); at = at.Add(quarter) {
		local, days := at.In(zone), &weekdays
		if local.Weekday() == time.Saturday || local.Weekday() == time.Sunday {
			days = &weekends
		}
		i := (local.Hour()*60 + local.Minute()) / int(quarter/time.Minute)
		days[i] = append(days[i], needs[at.Unix()])
	}

	usual, days := make([]float64, quartersADay), "mon-sun"
	for i := range usual {
		usual[i] = median(weekdays[i], weekends[i])
	}
	top := slices.Index(usual, slices.Max(usual))
	busy := func(i int) bool { return usual[(i+quartersADay)%quartersADay] > usual[top]/2 }
	from, to := top, top+1
	for busy(from-1) && to-from < quartersADay {
		from--
	}
	for busy(to) && to-from < quartersADay {
		to++
	}
	if usual[top] == 0 || to-from > quartersADay*5/6 {
		return habit{}
	}
	if median(weekends[top], weekdays[top]) < usual[top]/2 {
		days = "mon-fri"
	}
	clock := func(i int) string {
		return time.Time{}.Add(day + time.Duration(i)*quarter).Format("15:04")
	}
	// It begins early, so that the workers have booted. The square root is room for the luck of arrivals.
	workers := min(int(math.Ceil(usual[top]+math.Sqrt(usual[top])/2)), mostWorkers)
	return habit{fmt.Sprintf(`[{days: %s, from: "%s", to: "%s", min: %d}]`, days, clock(from-1), clock(to), workers), workers}
}

// median is that of the values, or with none that of the fallback, or 0.
func median(values, fallback []float64) float64 {
	if len(values) == 0 {
		values = fallback
	}
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}
