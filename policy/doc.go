// Package policy decides how many workers an app should have.
//
// It has two layers. A [Policy] is a stateless function from one window's
// telemetry to a [Wish]. The engine, [Decide], turns wishes into decisions: it
// owns streaks, cooldowns, bounds, preconditions, rollback and advisories, the
// same for every policy. [Explain] says what holds a target where it is.
//
// The policies are [Threshold], [TargetTracking], [Steps], [Demand], [Backlog] and [None]. To write
// your own, implement [Policy].
//
// Both layers are pure. Time is a field of the [Snapshot], so the same sequence
// of snapshots always gives the same decisions, live or replayed.
package policy
