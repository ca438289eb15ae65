package policy

import (
	"fmt"
	"time"
)

// Threshold wishes for one worker more or fewer when load reaches a bound.
// Both bounds are inclusive, and DownAt must be below UpAt.
type Threshold struct {
	UpAt, DownAt float64
	// MinRequests keeps a few slow requests from reading as overload.
	MinRequests int
}

// DefaultThreshold is the default policy for apps.
func DefaultThreshold() Threshold {
	return Threshold{UpAt: 0.75, DownAt: 0.25, MinRequests: 20}
}

// Name implements Policy.
func (Threshold) Name() string { return "threshold" }

// DefaultRules implements Policy.
func (Threshold) DefaultRules() Rules {
	return Rules{
		UpWindows:    3,
		DownWindows:  6,
		UpCooldown:   60 * time.Second,
		DownCooldown: 120 * time.Second,
		Rollback:     RollbackAll,
		Memory:       MemoryCurrent,
	}
}

// Evaluate implements Policy. It never fails.
func (t Threshold) Evaluate(in Input) (Wish, error) {
	var wish Wish
	switch {
	case in.Load >= round(t.UpAt) && in.Snapshot.Requests >= t.MinRequests:
		wish.By = 1
	case in.Load <= round(t.DownAt):
		wish.By = -1
	}
	if in.WantReason {
		wish.Reason = t.reason(in, wish.By)
	}
	return wish, nil
}

func (t Threshold) reason(in Input, by int) string {
	s := in.Snapshot
	load := in.describeLoad()
	switch {
	case by > 0:
		return fmt.Sprintf("%s is at or above up_at %g, with %s", load, t.UpAt, count(s.Requests, "request"))
	case by < 0:
		return fmt.Sprintf("%s is at or below down_at %g", load, t.DownAt)
	case in.Load >= round(t.UpAt):
		return fmt.Sprintf("%s is at or above up_at %g, but the window had %s and min_requests is %d",
			load, t.UpAt, count(s.Requests, "request"), t.MinRequests)
	}
	return fmt.Sprintf("%s is between down_at %g and up_at %g", load, t.DownAt, t.UpAt)
}
