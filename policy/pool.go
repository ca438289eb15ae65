package policy

// Pool is what a session pool's snapshot has beyond an app's.
type Pool struct {
	Active    int `json:"active"`
	Suspended int `json:"suspended"`
	// Ceiling is how many sessions may be active, from MinActive to MaxActive.
	Ceiling   int `json:"ceiling"`
	MinActive int `json:"min_active"`
	MaxActive int `json:"max_active"`
	// These three count what happened in the window. An eviction suspends a
	// released session to make room; an exhaustion is an acquire that found none.
	Acquires    int `json:"acquires"`
	Evictions   int `json:"evictions"`
	Exhaustions int `json:"exhaustions"`
}

// Fill is active sessions over the ceiling, rounded to nine decimals.
func (p Pool) Fill() float64 { return round(float64(p.Active) / float64(max(p.Ceiling, 1))) }

// asPool lets the rules move a ceiling as they do a target. A ceiling needs no time to boot.
func (s Snapshot) asPool() Snapshot {
	if s.Pool == nil {
		s.Pool = &Pool{}
	}
	s.Ready, s.Target = s.Ceiling, s.Ceiling
	return s
}

// terms are the words in which apps and pools differ.
type terms struct{ subject, size, min, max, mode string }

var (
	appTerms  = terms{"app", "target", "workers.min", "workers.max", "workers.autoscale"}
	poolTerms = terms{"pool", "ceiling", "sessions.min_active", "sessions.max_active", "sessions.autoscale"}
)
