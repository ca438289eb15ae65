package config

import "slices"

// A setting is one key of the schema: a value, a section, or a collection of
// sections that the user names.
type setting struct {
	key, help string

	shape shape
	// fallback is the default, as a user would write it.
	fallback string
	// example is set where the setting is required.
	example string
	// forServing waives that in an app with no address.
	forServing bool
	set        func(scope, *node) error
	// others lists the types beyond the shape's words. They share the variant that has no name.
	others func(scope) []string

	keys []*setting
	// variants add keys to a section, by the value of its first key, the type.
	variants []variant
	// finish runs once a section's keys are set, for what involves several.
	finish func(scope, *visit)

	entries *entries
	items   *items
}

type variant struct {
	name  string
	keys  []*setting
	begin func(scope)
}

// entries describes the members of a collection, each of which has the setting's keys.
type entries struct {
	noun    string
	longest int
	// most is 0 where only the limits of the files apply.
	most  int
	begin func(s scope, name string, n *node, path string) scope
}

// items describes the members of a list, each of which has the setting's keys.
type items struct {
	most  int
	begin func(scope) scope
}

func value[V any](key string, k kind[V], fallback, help string, field func(scope) *V) *setting {
	return &setting{key: key, help: help, shape: k.shape, fallback: fallback, set: func(s scope, n *node) error {
		v, err := k.parse(n)
		if err == nil {
			*field(s) = v
		}
		return err
	}}
}

func required[V any](key string, k kind[V], example, help string, field func(scope) *V) *setting {
	s := value(key, k, "", help, field)
	s.example = example
	return s
}

func (s *setting) whenServing() *setting {
	s.forServing = true
	return s
}

func section(key, help string, keys ...*setting) *setting {
	return &setting{key: key, help: help, keys: keys}
}

func (s *setting) finished(finish func(scope, *visit)) *setting {
	s.finish = finish
	return s
}

func (s *setting) typed(variants ...variant) *setting {
	s.variants = variants
	return s
}

func (s *setting) named(e entries) *setting {
	s.entries = &e
	return s
}

func (s *setting) listed(i items) *setting {
	s.items = &i
	return s
}

func (s *setting) allKeys() []*setting {
	keys := slices.Clone(s.keys)
	for _, v := range s.variants {
		keys = append(keys, v.keys...)
	}
	return keys
}

// examples shows the required keys of a section's first type.
func (s *setting) examples() string {
	var pairs []string
	for _, child := range slices.Concat(s.keys, s.variants[0].keys) {
		if child.example != "" {
			pairs = append(pairs, child.key+": "+child.example)
		}
	}
	return enumerate(pairs)
}

func takes(keys []*setting, key string) bool {
	return slices.ContainsFunc(keys, func(s *setting) bool { return s.key == key })
}
