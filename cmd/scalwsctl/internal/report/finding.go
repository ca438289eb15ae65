package report

import "fmt"

// Finding prints one check of the doctor's, and below it the fix if there is one.
func (p *Printer) Finding(level, subject, text, fix string) {
	colour := map[string]style{"ok": green, "warning": yellow, "fault": red}[level]
	p.line(span{colour, fmt.Sprintf("%-8s", level)}, span{bold, subject}, plain(": "+text))
	if fix != "" {
		p.line(plain("        fix: " + fix))
	}
}
