package testbed

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Recipe returns the first code block under a heading of a page in docs/, with
// each old string replaced by the new one that follows it. An old string that
// the block lacks fails the test.
func (b *Bed) Recipe(page, heading string, oldNew ...string) string {
	b.t.Helper()
	root, err := moduleRoot()
	b.Must(err)
	text, err := os.ReadFile(filepath.Join(root, "docs", page))
	b.Must(err)
	block := regexp.MustCompile("(?ms)^#+ " + regexp.QuoteMeta(heading) + "$.*?^```\\w*\n(.*?)^```").FindSubmatch(text)
	if block == nil {
		b.t.Fatalf("docs/%s has no code under %q", page, heading)
	}
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(string(block[1]), oldNew[i]) {
			b.t.Fatalf("the code under %q in docs/%s lacks %q", heading, page, oldNew[i])
		}
	}
	return strings.NewReplacer(oldNew...).Replace(string(block[1]))
}

// AppsConfig makes a configuration of entries for the tenant acme, with windows of 1 s.
func AppsConfig(entries string) string {
	return "server: {optimizer: {interval: 1s}}\ntenants:\n  acme:\n    apps:\n" + regexp.MustCompile(`(?m)^`).ReplaceAllString(entries, "      ")
}
