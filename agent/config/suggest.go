package config

import (
	"fmt"
	"slices"
	"strings"
)

// adviseKey says what to do about a key that section does not take. known are
// the settings that it does take, with its present type.
func adviseKey(key string, section *setting, known []*setting) string {
	var owners []string
	for _, v := range section.variants {
		switch {
		case !takes(v.keys, key):
		case v.name == "":
			owners = append(owners, "a custom policy")
		default:
			owners = append(owners, "type "+v.name)
		}
	}
	if len(owners) > 0 {
		return fmt.Sprintf("it belongs to %s; remove it or change the type", strings.Join(owners, " or "))
	}
	var keys []string
	for _, s := range known {
		if !slices.Contains(keys, s.key) {
			keys = append(keys, s.key)
		}
	}
	near, homes := nearest(key, keys), homesOf(key, schema, "")
	switch {
	case len(homes) > 0 && near != "":
		return fmt.Sprintf("did you mean %q? As written it belongs %s", near, strings.Join(homes, " or "))
	case len(homes) > 0:
		return "it belongs " + strings.Join(homes, " or ")
	case near != "":
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "the keys here are " + enumerate(keys)
}

// homesOf lists the sections at or below s that take key.
func homesOf(key string, s *setting, path string) (homes []string) {
	if s.entries != nil {
		path += ".NAME"
	}
	for _, child := range s.allKeys() {
		if child.key == key && path == "" {
			homes = append(homes, "at the top level")
		} else if child.key == key {
			homes = append(homes, "under "+path)
		}
		homes = append(homes, homesOf(key, child, join(path, child.key))...)
	}
	return slices.Compact(homes)
}

// nearest returns the candidate that word is likely meant to be, or "".
func nearest(word string, candidates []string) (best string) {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	least := longest
	for _, candidate := range candidates {
		d := editDistance(word, candidate)
		related := len(word) >= 3 && (strings.HasPrefix(candidate, word) || strings.HasPrefix(word, candidate))
		if d < least && (related || d <= max(len(candidate)/3, 1)) {
			best, least = candidate, d
		}
	}
	return best
}

// editDistance counts a swap of neighbours as one edit.
func editDistance(a, b string) int {
	before, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		before, previous, row = previous, row, before
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(previous[j+1], row[j], previous[j]) + 1
			if a[i] == b[j] {
				row[j+1] = previous[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
