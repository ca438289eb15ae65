package project

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/scalws/scalws/agent/config"
)

// Choices are what the project does not say. Each may be empty.
type Choices struct {
	Tenant, Name, Listen string
	// Owner is the Unix user of the directory, unless that is root.
	Owner string
	// Existing is the configuration that the entry is to join.
	Existing *config.Config
}

// Entry returns a whole file for conf.d, which is known to parse.
func (p *Project) Entry(c Choices) (string, error) {
	existing := cmp.Or(c.Existing, &config.Config{})
	tenant := cmp.Or(c.Tenant, nameFrom(c.Owner, 24), "default")
	name := cmp.Or(c.Name, nameFrom(p.baseName(), 32), "app")

	var b strings.Builder
	write := func(depth int, lines ...line) {
		for _, l := range lines {
			text := strings.TrimRight(strings.Repeat("  ", depth)+l.key+": "+l.value, " ")
			if l.why != "" {
				text = fmt.Sprintf("%-40s  # %s", text, l.why)
			}
			b.WriteString(text + "\n")
		}
	}
	fmt.Fprintf(&b, "# A %s app. Save this in /etc/scalws/conf.d/, then run scalwsctl reload.\n", p.kind)
	for _, note := range p.Notes {
		b.WriteString("# Note: " + strings.Map(printable, note) + "\n")
	}
	b.WriteString("tenants:\n")
	write(1, line{scalar(tenant), "", "an owner: one Unix user, one set of limits"})
	// A tenant that exists has its user already, and no file overrides another.
	if c.Owner != "" && !slices.ContainsFunc(existing.Tenants, func(t *config.Tenant) bool { return t.Name == tenant }) {
		write(2, line{"user", scalar(c.Owner), "owns the code; left out, the tenant gets a user of its own"})
	}
	write(2, line{"# limits", "{memory: 1G, cpu: 100%}", "for all the tenant's workers together"}, line{key: "apps"})
	write(3, line{key: scalar(name)})
	if !p.unserved {
		write(4, line{"listen", scalar(cmp.Or(c.Listen, freeAddress(existing))), "point nginx or Caddy here"},
			line{"# hosts", "[" + name + ".example.com]", "its names, for scalwsctl front"})
	}
	write(4, append(p.app, line{key: "runtime"})...)
	write(5, p.runtime...)
	if p.scales {
		scaling := line{"scaling", "{type: demand}", "meets a burst at once; the default takes minutes"}
		if p.eventLoop {
			scaling = line{"scaling", "{type: demand, size_by: cpu}", "an event loop needs another worker only when it is busy computing"}
		}
		b.WriteString("        # Warning: several workers share the app's files, but not its memory. If it keeps its state in\n" +
			"        # either, as Node-RED does, set max: 1. Add deploy: {overlap: false} so that a deploy runs no second.\n")
		write(4, line{key: "workers"})
		write(5, line{"min", fmt.Sprint(max(p.least, 1)), ""}, line{"max", fmt.Sprint(max(p.least, 4)), ""}, line{"autoscale", "auto", "recommend only records what it would do"},
			scaling,
			line{"on_reload", "keep", "a deploy under load keeps today's workers"})
		write(5, p.workers...)
	}
	if p.before != nil {
		write(4, line{key: "deploy"})
		write(5, line{"before", list(p.before...), "runs once in each new release, before its workers start"})
	}
	for _, section := range []struct {
		key       string
		processes []process
	}{{"background", p.background}, {"jobs", p.jobs}} {
		if len(section.processes) > 0 {
			write(4, line{key: section.key})
		}
		for _, process := range section.processes {
			write(5, line{key: scalar(process.name)})
			write(6, append([]line{{"command", list(process.command...), ""}}, process.settings...)...)
		}
	}
	if _, err := config.Parse([]config.Source{{Path: "entry", Text: b.String()}}); err != nil {
		return "", err
	}
	return b.String(), nil
}

// printable keeps a project's text from ending the comment that it is in.
func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return ' '
	}
	return r
}

// baseName looks past the directories that hold a release of any project.
func (p *Project) baseName() string {
	name := filepath.Base(p.dir)
	if slices.Contains([]string{"current", "public", "html", "src"}, name) {
		return filepath.Base(filepath.Dir(p.dir))
	}
	return name
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

func nameFrom(text string, longest int) string {
	name := strings.Trim(notInNames.ReplaceAllString(strings.ToLower(text), "-"), "-")
	return strings.TrimRight(name[:min(len(name), longest)], "-")
}

func freeAddress(existing *config.Config) string {
	const first, last = 8080, 9000
	taken := map[string]bool{}
	for _, app := range existing.Apps() {
		_, port, _ := net.SplitHostPort(app.Listen)
		taken[port] = true
	}
	for number := first; ; number++ {
		port := strconv.Itoa(number)
		if address := "127.0.0.1:" + port; number == last || !taken[port] && canListen(address) {
			return address
		}
	}
}

func canListen(address string) bool {
	l, err := net.Listen("tcp", address)
	return err == nil && l.Close() == nil
}

var plainScalar = regexp.MustCompile(`^[\w/.][\w/.-]*(:\d+)?$`)

// scalar quotes with Go's escapes, which are all YAML's too.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

func list(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = scalar(word)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
