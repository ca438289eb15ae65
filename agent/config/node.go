package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Anchors can make a small file huge, so these bound all files once expanded.
const (
	maxValues        = 1_000_000
	maxExpandedBytes = 64 << 20
	maxDepth         = 32
)

// A node is a YAML value with its anchors expanded and its text as typed.
type node struct {
	place
	kind  yaml.Kind
	text  string
	tag   string
	items []*node
	keys  map[string]*node
	// order tells which of two nodes was read first.
	order int
	null  bool
	// flow marks a value written inside braces.
	flow bool
}

// get returns the value of a key, or nil. It may be called on nil.
func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	return n.keys[key]
}

func (n *node) blank() bool { return n.null && n.text == "" }

func (n *node) equal(other *node) bool {
	return n.kind == other.kind && n.text == other.text && slices.EqualFunc(n.items, other.items, (*node).equal)
}

// An expander turns YAML's nodes into ours.
type expander struct {
	faults        *Faults
	file          string
	values, bytes int
	// stopped is set once the current file is past a limit.
	stopped bool
}

// expand places the result at line, which for a setting is that of its key.
func (e *expander) expand(y *yaml.Node, line, depth int) *node {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	n := &node{place: place{e.file, line}, kind: y.Kind, text: y.Value, tag: y.ShortTag(), order: e.values, null: y.ShortTag() == "!!null"}
	if !e.admit(n, depth) {
		return n
	}
	// YAML would silently take the start of a password for a tag or an anchor.
	if y.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(y.Tag, "!!") || y.Anchor != "" && n.blank() {
		e.faults.add(n.place, "a value that starts with ! or & needs quotes around it")
	}
	switch y.Kind {
	case yaml.SequenceNode:
		for _, item := range y.Content {
			n.items = append(n.items, e.expand(item, item.Line, depth+1))
		}
	case yaml.MappingNode:
		e.expandKeys(n, y, depth)
	}
	return n
}

func (e *expander) admit(n *node, depth int) bool {
	if e.stopped {
		return false
	}
	e.values++
	e.bytes += len(n.text)
	switch {
	case depth > maxDepth:
		e.faults.add(n.place, "nested more than %d deep; does an anchor refer to itself?", maxDepth)
	case e.values > maxValues || e.bytes > maxExpandedBytes:
		e.faults.add(n.place, "the configuration expands to more than %d values or %d MiB; nest fewer anchors",
			maxValues, maxExpandedBytes>>20)
	default:
		return true
	}
	e.stopped = true
	return false
}

func (e *expander) expandKeys(n *node, y *yaml.Node, depth int) {
	n.keys = make(map[string]*node, len(y.Content)/2)
	var merged []*node
	for pair := range slices.Chunk(y.Content, 2) {
		key, value := e.expand(pair[0], pair[0].Line, depth+1), e.expand(pair[1], pair[0].Line, depth+1)
		value.flow = y.Style&yaml.FlowStyle != 0
		switch first := n.keys[key.text]; {
		case e.stopped:
			return
		case pair[0].ShortTag() == "!!merge" && value.kind == yaml.SequenceNode:
			merged = append(merged, value.items...)
		case pair[0].ShortTag() == "!!merge":
			merged = append(merged, value)
		case key.text == "":
			e.faults.add(key.place, "a key must be a word; put quotes around a value that starts with { or [")
		case first != nil:
			e.faults.add(key.place, "%s is defined twice, here and at %s; remove one", quoteKey(key.text), first.place)
		default:
			n.keys[key.text] = value
		}
	}
	for _, base := range merged {
		e.inherit(n, base)
	}
}

// inherit applies a merge key: what n already has wins.
func (e *expander) inherit(n, base *node) {
	if base.kind != yaml.MappingNode {
		e.faults.add(base.place, "<< takes the anchor of a section, as in <<: *defaults")
	}
	for key, value := range base.keys {
		if n.keys[key] == nil {
			n.keys[key] = value
		}
	}
}
