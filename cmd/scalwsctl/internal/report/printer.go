// Package report prints what the agent says, for people and for scripts.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// A Printer writes text that cannot steer a terminal. Much of what the agent
// reports began in a tenant's process, and root reads it. After a failed write
// it writes no more, and Err says why.
type Printer struct {
	w      io.Writer
	colour bool
	err    error
}

// NewPrinter returns a Printer that uses colour only if told to.
func NewPrinter(w io.Writer, colour bool) *Printer { return &Printer{w: w, colour: colour} }

// Err is the first error in writing.
func (p *Printer) Err() error { return p.err }

// Linef prints exactly one line.
func (p *Printer) Linef(format string, args ...any) { p.line(plain(fmt.Sprintf(format, args...))) }

// Text prints text with its line breaks, and a final one.
func (p *Printer) Text(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		p.line(plain(line))
	}
}

// Verbatim prints text unchanged, for output that is a file's content.
func (p *Printer) Verbatim(text string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.w, text)
	}
}

// JSON prints v indented.
func (p *Printer) JSON(v any) { p.encode(v, "  ") }

// JSONLine prints v on one line.
func (p *Printer) JSONLine(v any) { p.encode(v, "") }

func (p *Printer) encode(v any, indent string) {
	if p.err == nil {
		encoder := json.NewEncoder(p.w)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", indent)
		p.err = encoder.Encode(v)
	}
}

// A style is the parameter of an SGR escape sequence.
type style string

const (
	unstyled style = ""
	bold     style = "1"
	red      style = "1;31"
	green    style = "1;32"
	yellow   style = "1;33"
)

type span struct {
	style style
	text  string
}

func plain(text string) span { return span{unstyled, text} }

func (p *Printer) line(spans ...span) { p.Verbatim(p.styled(spans) + "\n") }

func (p *Printer) styled(spans []span) string {
	var b strings.Builder
	for _, s := range spans {
		text := strings.Map(harmless, s.text)
		if p.colour && s.style != unstyled {
			text = "\x1b[" + string(s.style) + "m" + text + "\x1b[0m"
		}
		b.WriteString(text)
	}
	return b.String()
}

func harmless(r rune) rune {
	switch {
	case r == '\n' || r == '\t' || unicode.In(r, unicode.Zl, unicode.Zp):
		return ' '
	case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
		return -1
	}
	return r
}
