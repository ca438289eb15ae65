package report

import (
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/admin"
)

// Entry prints one line of the audit log.
func (p *Printer) Entry(e admin.Entry) {
	p.line(plain(e.Time.Format(time.RFC3339)+" "+e.App+" "), span{eventStyle(e.Event), e.Event}, plain(" "+Change(e)+": "+e.Reason))
}

// Change names an entry's rule, with its values where they differ.
func Change(e admin.Entry) string {
	text := e.Rule
	if e.Old != e.New {
		text += fmt.Sprintf(" %d → %d", e.Old, e.New)
	}
	if e.By != "" {
		text += " by " + e.By
	}
	return text
}

func eventStyle(event string) style {
	switch event {
	case "applied":
		return green
	case "advisory", "blocked", "rolled_back":
		return yellow
	case "failed":
		return red
	}
	return bold
}
