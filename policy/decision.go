package policy

// Event is the kind of a decision.
type Event string

// The events.
const (
	Recommended Event = "recommended" // a rule fired in mode Recommend
	Applied     Event = "applied"     // a rule fired in mode Auto
	RolledBack  Event = "rolled_back" // an applied change made the app worse
	Outcome     Event = "outcome"     // an applied change's comparison ended without a rollback
	Advisory    Event = "advisory"    // something needs a person's attention
	Blocked     Event = "blocked"     // a rule is due, and cannot fire
	Failed      Event = "failed"      // a policy, or carrying out a change, failed
)

// Decision is one entry for the audit log.
type Decision struct {
	// Rule is scale_up, scale_down, schedule, memory_pressure, error_rate or bottleneck,
	// or the name of a policy that failed.
	Rule  string `json:"rule"`
	Event Event  `json:"event"`
	// Old is the snapshot's target. New differs from it only in a
	// recommendation or a change.
	Old    int    `json:"old"`
	New    int    `json:"new"`
	Reason string `json:"reason"`
}

// Changes reports whether the caller must now set the target to New.
func (d Decision) Changes() bool { return d.Event == Applied || d.Event == RolledBack }
