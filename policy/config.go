package policy

import "time"

// Mode says what becomes of decisions.
type Mode string

// The modes. Any other value acts as Recommend.
const (
	Off       Mode = "off"       // no decisions
	Recommend Mode = "recommend" // recorded, never applied
	Auto      Mode = "auto"      // applied
)

// RollbackScope says which changes are undone when they make an app worse.
type RollbackScope string

// The rollback scopes.
const (
	RollbackAll       RollbackScope = "all"
	RollbackScaleDown RollbackScope = "scale-down"
	RollbackOff       RollbackScope = "off"
)

// MemoryGauge says which reading of the tenant's memory can forbid growth.
type MemoryGauge string

// The memory gauges.
const (
	MemoryCurrent    MemoryGauge = "current"
	MemoryWorkingSet MemoryGauge = "working-set"
)

// Config is one app's scaling settings. It may change between windows.
type Config struct {
	Mode     Mode
	Min, Max int
	// Schedule is nil for an app that has none, and for a pool.
	Schedule *Schedule
	// Pool makes the policy move a session pool's ceiling, not an app's target.
	Pool bool
	// Background is for workers that take no requests. The rules then move the target to and from zero.
	Background bool
	// TargetConcurrency is the requests in flight that make one worker fully
	// utilised. It must be positive for an app.
	TargetConcurrency int
	// MaxConcurrency is the most requests that a worker is given at once, or 0 for any number.
	MaxConcurrency int
	// Interval is the length of a window. It must be positive.
	Interval time.Duration
	// Policy is nil for an app that gets advisories only.
	Policy Policy
	// Rules are used as given: start from Policy.DefaultRules.
	Rules Rules
	// NotApplied, if set, is a sentence on why this app cannot be in mode Auto.
	// It ends each recommendation.
	NotApplied string
}

// Rules are the engine's settings, which apply under every policy.
type Rules struct {
	// UpWindows and DownWindows are the streaks that make a rule fire.
	UpWindows, DownWindows int
	// UpCooldown and DownCooldown are the least time between two firings of a rule.
	UpCooldown, DownCooldown time.Duration
	// Hold, unless zero, is for a policy that follows load as it comes: the target
	// shrinks only to the highest size wished for in that time. The engine then
	// takes extra snapshots too, and grows while workers boot.
	Hold time.Duration
	// ForkHold, unless zero, shortens Hold while workers are forked, since those are soon had again.
	ForkHold time.Duration
	Rollback RollbackScope
	Memory   MemoryGauge
}

// StandardRules suit most policies: they grow at once, and shrink after three
// windows and at most once a minute.
func StandardRules() Rules {
	return Rules{UpWindows: 1, DownWindows: 3, DownCooldown: time.Minute, Rollback: RollbackScaleDown, Memory: MemoryWorkingSet}
}

// floor is where rules stop: only the idle timeout may take an app to zero.
func (c *Config) floor() int {
	if c.Background {
		return c.Min
	}
	return max(c.Min, 1)
}
