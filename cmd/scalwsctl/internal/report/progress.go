package report

import (
	"fmt"
	"strings"
	"time"
)

// A Progress tells how far a simulation has come, once it has taken long enough for anyone to wonder.
type Progress struct {
	p       *Printer
	inPlace bool
	now     func() time.Time
	next    time.Time
	// shown is the length of the line that awaits overwriting.
	shown int
}

// Progress rewrites one line if inPlace, and otherwise adds one every few seconds.
func (p *Printer) Progress(inPlace bool, now func() time.Time) *Progress {
	g := &Progress{p: p, inPlace: inPlace, now: now}
	g.wait()
	return g
}

func (g *Progress) wait() {
	pause := 2 * time.Second
	if g.inPlace {
		pause = 250 * time.Millisecond
	}
	g.next = g.now().Add(pause)
}

// Show may be called as often as is convenient.
func (g *Progress) Show(simulated time.Duration, requests int64) {
	if !g.now().Before(g.next) {
		g.show(fmt.Sprintf("scalwsctl: simulated %s and %s so far", age(simulated), Count(int(requests), "request")))
	}
}

// Tried is Show for a search.
func (g *Progress) Tried(done, most int) {
	if !g.now().Before(g.next) {
		g.show(fmt.Sprintf("scalwsctl: ran %s so far, of %d at most", Count(done, "simulation"), most))
	}
}

func (g *Progress) show(text string) {
	g.wait()
	if !g.inPlace {
		g.p.Linef("%s", text)
		return
	}
	g.shown = max(g.shown, len(text))
	g.p.Verbatim(fmt.Sprintf("\r%-*s", g.shown, text))
}

// Clear makes way for other output.
func (g *Progress) Clear() {
	if g.shown > 0 {
		g.p.Verbatim("\r" + strings.Repeat(" ", g.shown) + "\r")
		g.shown = 0
	}
}
