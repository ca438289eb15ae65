package simulate

import (
	"slices"
	"time"
)

// thawTime is about what thawing a standby takes.
const thawTime = 10 * time.Millisecond

// standbys are the times at which each has booted, earliest first.
type standbys struct {
	// wanted is workers.standby, and most workers.max.
	wanted, most int
	booted       []time.Duration
}

// take returns when a worker that is asked for now can serve.
func (s *standbys) take(now, bootTime time.Duration) time.Duration {
	at := s.booted[0]
	s.booted = s.booted[1:]
	return max(at, now+min(thawTime, bootTime))
}

// fit makes up the number that a target leaves room for, first from the workers that it has just let go.
func (s *standbys) fit(target, dismissed int, now, bootTime time.Duration) {
	want := max(min(s.wanted, s.most-target), 0)
	for ; len(s.booted) < want; dismissed-- {
		at := now
		if dismissed <= 0 {
			at += bootTime
		}
		s.booted = append(s.booted, at)
	}
	slices.Sort(s.booted)
	s.booted = s.booted[:want]
}
