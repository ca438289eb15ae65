package policy

// None never wishes for a change.
type None struct{}

// Name implements Policy.
func (None) Name() string { return "none" }

// DefaultRules implements Policy.
func (None) DefaultRules() Rules { return StandardRules() }

// Evaluate implements Policy. It never fails.
func (None) Evaluate(Input) (Wish, error) {
	return Hold("no policy wishes for a change, because scaling.type is none"), nil
}
