package policy

import "fmt"

// Policy turns one window into a wish. It must keep no state and give the same
// wish for the same input, because the engine may evaluate a window twice.
type Policy interface {
	// Name is the policy's scaling.type.
	Name() string
	// DefaultRules are the engine's settings that suit the policy.
	DefaultRules() Rules
	// Evaluate need not heed bounds, memory or cooldowns; the engine does.
	// An error holds the target, and is recorded once until the policy recovers.
	Evaluate(in Input) (Wish, error)
}

// Input is all that a policy may know.
type Input struct {
	Snapshot Snapshot
	// Load is the share of capacity in use, rounded to nine decimals: for an
	// app, its utilisation; for a pool, its fill.
	Load float64
	// Demand is the size at which Load would be 1.
	Demand float64
	// Rate is requests a second.
	Rate float64
	// Current is the size that a wish moves, between Min and Max: for an app,
	// its target; for a pool, its ceiling.
	Current, Min, Max int
	TargetConcurrency int
	// MaxConcurrency is 0 where a worker takes any number of requests.
	MaxConcurrency int
	// WantReason is set when the wish's reason will be shown. Most windows
	// record nothing, so a policy may skip building the sentence without it.
	WantReason bool
}

func (in *Input) describeLoad() string {
	if pool := in.Snapshot.Pool; pool != nil {
		return fmt.Sprintf("fill %s (%d active under a ceiling of %d)", ratio(in.Load), pool.Active, pool.Ceiling)
	}
	return fmt.Sprintf("utilisation %s (%s in flight on %s, target_concurrency %d)",
		ratio(in.Load), number(in.Snapshot.InFlight), count(in.Snapshot.Ready, "worker"), in.TargetConcurrency)
}

func (in *Input) describeSize(n int) string {
	if in.Snapshot.Pool != nil {
		return fmt.Sprintf("a ceiling of %d", n)
	}
	return count(n, "worker")
}

// Wish is what a policy would like. The zero Wish holds.
type Wish struct {
	// By is positive to scale out, negative to scale in, and 0 to hold.
	By int
	// Reason is a clause with the numbers, such as "12 requests are queued".
	Reason string
}

// ScaleOut wishes for n more workers. It holds unless n is positive.
func ScaleOut(n int, reason string) Wish { return Wish{By: max(n, 0), Reason: reason} }

// ScaleIn wishes for n fewer workers. It holds unless n is positive.
func ScaleIn(n int, reason string) Wish { return Wish{By: -max(n, 0), Reason: reason} }

// Hold wishes for no change.
func Hold(reason string) Wish { return Wish{Reason: reason} }
