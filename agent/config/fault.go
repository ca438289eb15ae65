package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Fault is one mistake in a file. Line is zero where it is the whole file.
type Fault struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

func (f Fault) String() string {
	return place{f.File, f.Line}.String() + ": " + f.Message
}

// Faults is every mistake that was found, in file order.
type Faults []Fault

func (fs Faults) Error() string {
	lines := make([]string, len(fs))
	for i, f := range fs {
		lines[i] = f.String()
	}
	return strings.Join(lines, "\n")
}

func (fs *Faults) add(at place, format string, args ...any) {
	*fs = append(*fs, Fault{at.file, at.line, fmt.Sprintf(format, args...)})
}

// inOrder sorts as the files are read, and drops what an anchor repeated.
func (fs Faults) inOrder(main string) Faults {
	rank := func(f Fault) string {
		if f.File == main {
			return ""
		}
		return f.File
	}
	slices.SortFunc(fs, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(fs)
}

type place struct {
	file string
	line int
}

func (p place) String() string {
	if p.line == 0 {
		return p.file
	}
	return p.file + ":" + strconv.Itoa(p.line)
}

// quote keeps a user's text short and on one line.
func quote(text string) string {
	const longest = 200
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return strconv.Quote(text)
}

// join extends a dotted path such as tenants.acme.limits.
func join(path, key string) string {
	if quoted := quote(key); quoted != `"`+key+`"` {
		key = quoted
	}
	if path == "" {
		return key
	}
	return path + "." + key
}
