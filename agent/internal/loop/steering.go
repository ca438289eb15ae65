package loop

import (
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/custom"
	"github.com/scalws/scalws/policy"
)

// Steering is the part of the intent that says how the target, or the ceiling, is moved.
type Steering struct {
	Paused bool         `json:"paused,omitempty"`
	Engine policy.State `json:"engine"`
	// Change is the entry that last moved it, and Decision the engine's latest.
	Change   *admin.Entry `json:"change,omitempty"`
	Decision *admin.Entry `json:"decision,omitempty"`
}

// Audit records something that the engine did not decide, and that leaves the size alone.
func (l *Loop) Audit(rule string, event policy.Event, by, reason string) {
	l.record(rule, event, l.size(), by, reason)
}

// AuditResize records a new size that the engine did not decide. The caller then sets it.
func (l *Loop) AuditResize(size int, rule, by, reason string) {
	if e := l.record(rule, policy.Applied, size, by, reason); e.Old != e.New {
		l.steering.Change = &e
	}
	l.SaveDurably()
}

func (l *Loop) record(rule string, event policy.Event, size int, by, reason string) admin.Entry {
	return l.Host.Audit.Record(admin.Entry{
		App: l.Subject, Rule: rule, Event: string(event), By: by, Reason: reason, Old: l.size(), New: size, Measurements: l.LastWindow,
	})
}

// Decide completes a snapshot, runs the engine on it, and records both. It returns
// the size that the caller must now set, if the engine changed it.
func (l *Loop) Decide(cfg policy.Config, s *policy.Snapshot) (size int, changed bool) {
	st := l.steering
	s.App, s.Paused = l.Subject, st.Paused || !l.Optimizer.Enabled
	l.Tenant.Measure(s)
	before := st.Engine
	if s.Time.Before(before.Time.Add(-time.Minute)) {
		// The engine ignores time that does not advance, and would wait for the clock to catch up.
		l.Logf("the clock was set back, so streaks and cooldowns start afresh")
		before = policy.State{}
	}
	var decisions []policy.Decision
	st.Engine, decisions = policy.Decide(cfg, before, *s)
	l.Host.Recorder.Record(before, *s, st.Engine)
	if !s.Extra {
		l.Host.History.Add(s)
	}
	for _, d := range decisions {
		entry := l.Host.Audit.Record(admin.NewEntry(d, *s))
		if st.Decision = &entry; d.Changes() {
			st.Change, size, changed = &entry, d.New, true
		}
		l.SaveDurably()
	}
	return size, changed
}

// SwitchPolicy drops what the engine remembers of one policy's wishes, if another takes its place.
func (l *Loop) SwitchPolicy(from, to policy.Policy) {
	if st := l.steering; !custom.Same(from, to) {
		st.Engine = st.Engine.ForNewPolicy()
	}
}

// Pause locks, and suspends the policy's decisions or resumes them.
func (l *Loop) Pause(paused bool, by string) Wait {
	return l.Command(func() (Goal, error) {
		st := l.steering
		switch {
		case paused == st.Paused:
		case paused:
			l.Audit("pause", policy.Applied, by, "Decisions are paused.")
		default:
			l.Audit("resume", policy.Applied, by, "Decisions are resumed.")
		}
		st.Paused = paused
		l.SaveDurably()
		return Goal{}, nil
	})
}

// Origin says how the size, which noun names, came to be what it is. It is "" if that has never changed.
func (l *Loop) Origin(noun string) string {
	change := l.steering.Change
	if change == nil {
		return ""
	}
	cause := change.Rule
	if policy.Event(change.Event) == policy.RolledBack {
		cause += " rolled back"
	}
	return fmt.Sprintf("The %s went from %d to %d at %s (%s). The reason then: %s",
		noun, change.Old, change.New, change.Time.UTC().Format(time.DateTime+" MST"), cause, change.Reason)
}

// Min is the fewest workers now. A pause suspends the schedule.
func (l *Loop) Min(cfg *policy.Config) int {
	if l.steering.Paused || !l.Optimizer.Enabled {
		return cfg.Min
	}
	return cfg.MinAt(l.Now)
}

// CheckSchedule refuses a size that the schedule would raise again at once.
func (l *Loop) CheckSchedule(cfg *policy.Config, size int) error {
	if least := l.Min(cfg); least > cfg.Min && size < least {
		return admin.Errorf(admin.ErrInvalid, "workers.schedule keeps %s at %d workers or more now, not %d; change it and reload, or run scalwsctl pause %[1]s first", l.Subject, least, size)
	}
	return nil
}

// Explain leaves the rules to the engine, unless the agent keeps it from running. last is nil before the first window.
func (l *Loop) Explain(cfg policy.Config, last *policy.Snapshot) []string {
	st := l.steering
	switch {
	case st.Paused:
		return []string{"Decisions are paused. scalwsctl resume " + l.Subject + " resumes them."}
	case !l.Optimizer.Enabled:
		return []string{"No decisions are made, because server.optimizer.enabled is false."}
	case last == nil && cfg.Mode == policy.Off:
		return policy.Explain(cfg, st.Engine, policy.Snapshot{})
	case last == nil:
		return []string{fmt.Sprintf("No window has ended yet, so no rule counts; each lasts %v (server.optimizer.interval).", l.Optimizer.Interval)}
	}
	s := *last
	s.Paused = false
	return policy.ExplainAt(cfg, st.Engine, s, l.Now)
}
