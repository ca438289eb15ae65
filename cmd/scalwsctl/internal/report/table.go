package report

import (
	"cmp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/scalws/scalws/agent/admin"
)

// row keeps a tab in a cell from starting another.
func row(cells ...string) string {
	for i := range cells {
		cells[i] = strings.Map(harmless, cells[i])
	}
	return strings.Join(cells, "\t")
}

func (p *Printer) table(rows []string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = table.Write([]byte(strings.Join(rows, "\n") + "\n"))
	_ = table.Flush()
	for line := range strings.Lines(text.String()) {
		p.Text(strings.TrimRight(line, " \n"))
	}
}

// Releases prints a table.
func (p *Printer) Releases(releases []admin.Release) {
	rows := []string{row("REVISION", "STATE", "DEPLOYED", "BY", "DIRECTORY")}
	for _, r := range releases {
		deployed := "-"
		if !r.Time.IsZero() {
			deployed = r.Time.Local().Format(time.DateTime + " MST")
		}
		rows = append(rows, row(r.Revision, string(r.State), deployed, cmp.Or(r.By, "scalwsd"), r.Directory))
	}
	p.table(rows)
}
