package config

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestEntriesAreBoundedOverAllFiles(t *testing.T) {
	list := "x-a: [" + strings.Repeat("1,", maxTotalEntries/2) + "]"
	_, err := parseTexts(list, list, list)
	wantFaults(t, err, "1.yaml: with this file…more than 400000 keys and list items; remove some")
}

func TestAnchorsCountAtTheDepthOfEachUse(t *testing.T) {
	nest := func(inner string) string { return strings.Repeat("[", 20) + inner + strings.Repeat("]", 20) }
	_, err := parseTexts("x-a: &a " + nest("") + "\nx-b: " + nest("*a"))
	wantFaults(t, err, ":2: nested more than 32 deep")
}

func FuzzEntriesBoundTheLibrarysTree(f *testing.F) {
	for _, seed := range []string{
		shop, "a: it's\nb: [1,2,3,4]", "a: b\n  \"c\nd: [1,2,3,4]", "- a: |\n    \"\n  b: [1,2,3,4]", "- |\n- [a: b, ? c, \"d\":e]",
		"a: 'b''\n# ' # '\nc: {a,b,c,d}", "[a\n\"b, 1, 2, 3]", "a\n---\n[1,2,3]", "? a\n: &b c\n!d e: [*b,*b,*b]",
	} {
		f.Add(seed)
	}
	var size func(*yaml.Node) int
	size = func(y *yaml.Node) int {
		n := 1
		for _, child := range y.Content {
			n += size(child)
		}
		return n
	}
	f.Fuzz(func(t *testing.T, text string) {
		unixText := lineBreaks.Replace(text)
		c := newEntryCounter(unixText)
		for c.at < len(c.text) {
			c.step()
		}
		var document yaml.Node
		if notText(strings.ReplaceAll(unixText, "\n", "")) || yaml.Unmarshal([]byte(text), &document) != nil {
			return
		}
		if nodes := size(&document); nodes > 2*c.entries+2 {
			t.Errorf("%d entries were counted, and the library built %d nodes", c.entries, nodes)
		}
	})
}
