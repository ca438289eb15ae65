package admin

import "github.com/scalws/scalws/policy"

// NewEntry records a decision with the snapshot that led to it. The caller sets Seq.
func NewEntry(d policy.Decision, s policy.Snapshot) Entry {
	return Entry{
		Time:         s.Time,
		App:          s.App,
		Rule:         d.Rule,
		Event:        string(d.Event),
		Old:          d.Old,
		New:          d.New,
		Reason:       d.Reason,
		Measurements: &s,
	}
}

// Changes reports whether the engine's decision moves the target to New.
func (e Entry) Changes() bool {
	return policy.Decision{Rule: e.Rule, Event: policy.Event(e.Event), Old: e.Old, New: e.New}.Changes()
}
