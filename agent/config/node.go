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

// maxFaults is where reading ends, since a large file can hold a mistake in every few bytes.
const maxFaults = 1000

// tooMany reports whether there are maxFaults. The first time, it adds one that says so.
func (fs *Faults) tooMany(at place) bool {
	const message = "the rest is not checked, after so many faults; mend those and check again"
	if len(*fs) < maxFaults {
		return false
	}
	if !slices.ContainsFunc((*fs)[maxFaults:], func(f Fault) bool { return f.Message == message }) {
		fs.add(at, message)
	}
	return true
}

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
	// anchors holds the current file's, so that each is built once however often it is used.
	anchors map[*yaml.Node]expansion
	// deepest is the greatest depth within the anchor that is being built.
	deepest int
}

// An expansion is an anchor's node, and what each use of it counts against the limits.
type expansion struct {
	node                  *node
	values, bytes, height int
}

// exhausted reports whether a limit on all files together has been passed.
func (e *expander) exhausted() bool { return e.values > maxValues || e.bytes > maxExpandedBytes }

// expand places the result at line, which for a setting is that of its key.
func (e *expander) expand(y *yaml.Node, line, depth int) *node {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if y.Anchor == "" {
		return e.build(y, line, depth)
	}
	if known, ok := e.anchors[y]; ok {
		n := *known.node
		n.line, n.order, n.flow = line, e.values, false
		e.admit(n.place, known.values, known.bytes, depth+known.height)
		return &n
	}
	values, bytes, deepest := e.values, e.bytes, e.deepest
	e.deepest = depth
	n := e.build(y, line, depth)
	e.anchors[y] = expansion{n, e.values - values, e.bytes - bytes, e.deepest - depth}
	e.deepest = max(e.deepest, deepest)
	return n
}

func (e *expander) build(y *yaml.Node, line, depth int) *node {
	n := &node{place: place{e.file, line}, kind: y.Kind, text: y.Value, tag: y.ShortTag(), order: e.values, null: y.ShortTag() == "!!null"}
	if !e.admit(n.place, 1, len(n.text), depth) {
		return n
	}
	// YAML would silently take the start of a password for a tag or an anchor.
	if y.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(y.Tag, "!!") || y.Anchor != "" && n.blank() {
		e.faults.add(n.place, "a value that starts with ! or & needs quotes around it")
	}
	switch y.Kind {
	case yaml.SequenceNode:
		for _, item := range y.Content {
			if e.stopped {
				break
			}
			n.items = append(n.items, e.expand(item, item.Line, depth+1))
		}
	case yaml.MappingNode:
		e.expandKeys(n, y, depth)
	}
	return n
}

func (e *expander) admit(at place, values, bytes, depth int) bool {
	if e.stopped {
		return false
	}
	e.values, e.bytes, e.deepest = e.values+values, e.bytes+bytes, max(e.deepest, depth)
	switch {
	case e.faults.tooMany(at):
	case depth > maxDepth:
		e.faults.add(at, "nested more than %d deep; remove some levels, and let no anchor refer to itself", maxDepth)
	case e.exhausted():
		e.faults.add(at, "the configuration expands to more than %d values or %d MiB; shorten it, or nest fewer anchors",
			maxValues, maxExpandedBytes>>20)
	default:
		return true
	}
	e.stopped = true
	return false
}

func (e *expander) expandKeys(n *node, y *yaml.Node, depth int) {
	n.keys = map[string]*node{}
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
	if base.kind != yaml.MappingNode && !e.faults.tooMany(base.place) {
		e.faults.add(base.place, "<< takes the anchor of a section, as in <<: *defaults")
	}
	for key, value := range base.keys {
		if n.keys[key] == nil {
			n.keys[key] = value
		}
	}
}
