package host

import (
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/policy"
)

// Origin says how a target or a ceiling came to be what it is.
func Origin(size string, change *admin.Entry) string {
	cause := change.Rule
	if policy.Event(change.Event) == policy.RolledBack {
		cause += " rolled back"
	}
	return fmt.Sprintf("The %s went from %d to %d at %s (%s). The reason then: %s",
		size, change.Old, change.New, change.Time.UTC().Format(time.DateTime+" MST"), cause, change.Reason)
}

// Explain leaves the rules to the engine, unless the agent keeps it from running. last is nil before the first window.
func Explain(id string, paused bool, optimizer config.Optimizer, cfg policy.Config, st policy.State, last *policy.Snapshot) []string {
	switch {
	case paused:
		return []string{"Decisions are paused. scalwsctl resume " + id + " resumes them."}
	case !optimizer.Enabled:
		return []string{"No decisions are made, because server.optimizer.enabled is false."}
	case last == nil && cfg.Mode == policy.Off:
		return policy.Explain(cfg, st, policy.Snapshot{})
	case last == nil:
		return []string{fmt.Sprintf("No window has ended yet, so no rule counts; each lasts %v (server.optimizer.interval).", optimizer.Interval)}
	}
	s := *last
	s.Paused = false
	return policy.ExplainAt(cfg, st, s, time.Now())
}

// PauseWords are the rule and the reason of the entry for a pause or a resume.
func PauseWords(paused bool) (rule, reason string) {
	if paused {
		return "pause", "Decisions are paused."
	}
	return "resume", "Decisions are resumed."
}
