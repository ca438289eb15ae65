package policy

import "time"

// State is the engine's memory of one app. The zero State is the start. It is a
// comparable value whose JSON form is stable: save it, and cooldowns and
// suppressions survive a restart.
type State struct {
	// Time is the end of the last window seen.
	Time time.Time `json:"time,omitzero"`
	Up   RuleState `json:"scale_up,omitzero"`
	Down RuleState `json:"scale_down,omitzero"`
	// Pending is the applied change that awaits its comparison, if any.
	Pending Comparison `json:"pending,omitzero"`
	// ChangedTo is the target that the last window set, or 0 if it set none.
	ChangedTo int `json:"changed_to,omitzero"`
	// MemoryStreak and ErrorStreak count the windows of an advisory's episode.
	MemoryStreak int `json:"memory_streak,omitzero"`
	ErrorStreak  int `json:"error_streak,omitzero"`
	// Failing is set once the policy's failure has been recorded.
	Failing bool      `json:"failing,omitzero"`
	Hold    HoldState `json:"hold,omitzero"`

	Schedule ScheduleState `json:"schedule,omitzero"`
}

// RuleState is the engine's memory of scale_up or scale_down.
type RuleState struct {
	Streak int `json:"streak,omitzero"`
	// Blocked is set once this streak has had its blocked entry.
	Blocked bool `json:"blocked,omitzero"`
	// FiredAt starts the cooldown. Keeping its start rather than its end lets
	// a new cooldown setting apply at once.
	FiredAt         time.Time `json:"fired_at,omitzero"`
	SuppressedUntil time.Time `json:"suppressed_until,omitzero"`
}

// Comparison is an applied change and the window that fired it.
type Comparison struct {
	Old int `json:"old"`
	New int `json:"new"`
	// Windows counts the windows since the change.
	Windows    int     `json:"windows"`
	Requests   int     `json:"requests"`
	ErrorRatio float64 `json:"error_ratio"`
	P95Ms      float64 `json:"p95_ms"`
}

// ForNewPolicy drops what the last policy's wishes and failures left behind.
// Cooldowns, suppressions and a pending comparison concern the app, and stay.
func (st State) ForNewPolicy() State {
	st.resetRuleStreaks()
	st.Failing, st.Hold = false, HoldState{}
	return st
}

func (c Comparison) open() bool { return c.Old != c.New }

func (c Comparison) rule() rule { return ruleFor(c.New - c.Old) }

func (r *RuleState) resetStreak() { r.Streak, r.Blocked = 0, false }

func (st *State) of(r rule) *RuleState {
	if r == scaleUp {
		return &st.Up
	}
	return &st.Down
}

func (st *State) resetRuleStreaks() {
	st.Up.resetStreak()
	st.Down.resetStreak()
}

func (st *State) resetAllStreaks() {
	st.resetRuleStreaks()
	st.MemoryStreak, st.ErrorStreak = 0, 0
}
