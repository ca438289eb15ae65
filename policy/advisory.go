package policy

import "fmt"

const (
	advisedMemory        = 0.9
	advisedMemoryWindows = 3
	advisedErrorRatio    = 0.2
	advisedErrorRequests = 20
)

// advise records an advisory in the one window where its streak is just
// complete, which makes one entry an episode.
func (w *window) advise() {
	s := &w.s
	full := !s.MemoryUnknown && s.MemoryPressure != nil && round(*s.MemoryPressure) >= advisedMemory
	w.st.MemoryStreak = extend(w.st.MemoryStreak, full)
	if w.st.MemoryStreak == advisedMemoryWindows {
		w.record("memory_pressure", Advisory, s.Target, fmt.Sprintf(
			"The tenant's memory pressure is %s, and has been at or above %g for %d windows; raise limits.memory or use less.",
			ratio(*s.MemoryPressure), advisedMemory, advisedMemoryWindows))
	}

	failing := s.Requests >= advisedErrorRequests && round(s.ErrorRatio) >= advisedErrorRatio
	w.st.ErrorStreak = extend(w.st.ErrorStreak, failing)
	if w.st.ErrorStreak == 1 {
		w.record("error_rate", Advisory, s.Target, errorRateReason(s))
	}
}

func extend(streak int, counts bool) int {
	if counts {
		return streak + 1
	}
	return 0
}

func errorRateReason(s *Snapshot) string {
	text := fmt.Sprintf("The error ratio is %s with %s, at or above %s",
		percent(s.ErrorRatio), count(s.Requests, "request"), percent(advisedErrorRatio))
	if s.Rejected > 0 {
		text += fmt.Sprintf("; the queue refused %d (queue.size, queue.timeout)", s.Rejected)
	}
	return text + "."
}
