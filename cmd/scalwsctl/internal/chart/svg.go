package chart

import (
	"encoding/xml"
	"fmt"
	"strings"
)

const (
	svgWidth, svgLeft, svgPlot = 900, 64, 800
	svgHead, svgPanel, svgRise = 64, 172, 96
	svgPoints                  = 400
)

// The picture has a background of its own, since the page around it may not follow the reader's scheme.
const svgStyle = `<style>
text{font:13px system-ui,sans-serif;fill:#57606a}
.title,.name{font-weight:600;fill:#1f2328}.title{font-size:17px}
.paper{fill:#fff}.grid{stroke:#d8dee4}
.load{fill:#57606a;stroke:#57606a}.workers{fill:#0969da;stroke:#0969da}
path{fill-opacity:.25;stroke-linejoin:round}
@media(prefers-color-scheme:dark){
text{fill:#9ea7b3}.title,.name{fill:#e6edf3}.paper{fill:#0d1117}.grid{stroke:#30363d}
.load{fill:#9ea7b3;stroke:#9ea7b3}.workers{fill:#58a6ff;stroke:#58a6ff}}
</style>
`

type canvas struct{ strings.Builder }

func (b *canvas) printf(format string, args ...any) { fmt.Fprintf(&b.Builder, format, args...) }

func (b *canvas) text(x, y float64, attributes, text string) {
	b.printf("<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, escape(text))
}

func (b *canvas) rule(x1, y1, x2, y2 float64) {
	b.printf("<line class=\"grid\" x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\"/>\n", x1, y1, x2, y2)
}

func escape(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text)) // A Builder does not fail.
	return b.String()
}

// SVG draws a picture that stands alone, in light or dark as its reader prefers.
func SVG(c Chart) string {
	plots := c.plots(svgPoints)
	height := svgHead + len(plots)*svgPanel
	var b canvas
	b.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`, svgWidth, height)
	b.printf("\n<title>%s</title>\n%s<rect class=\"paper\" width=\"100%%\" height=\"100%%\"/>\n", escape(c.Title), svgStyle)
	b.text(svgLeft, 30, `class="title"`, c.Title)
	b.text(svgLeft, 50, "", c.Subtitle)
	class := "load"
	for i, p := range plots {
		b.plot(p, c.ticks(), class, float64(svgHead+i*svgPanel))
		class = "workers"
	}
	return b.String() + "</svg>\n"
}

func (b *canvas) plot(p plot, ticks []tick, class string, y float64) {
	top, base := y+48, y+48+svgRise
	if p.Summary == "" {
		b.text(svgLeft, y+38, `class="name"`, p.Title)
	} else {
		b.text(svgLeft, y+21, `class="name"`, shorten(p.Title, 105))
		b.text(svgLeft, y+38, "", p.Summary)
	}
	b.rule(svgLeft, top, svgLeft+svgPlot, top)
	b.text(svgLeft-8, top+4, `text-anchor="end"`, number(p.top))
	b.text(svgLeft-8, base+4, `text-anchor="end"`, "0")
	for _, t := range ticks {
		x := svgLeft + t.at*svgPlot
		b.rule(x, top, x, base+4)
		b.text(x, base+18, `text-anchor="middle"`, t.label)
	}
	b.printf(`<path class="%s" d="M%d %.1f`, class, svgLeft, base)
	for _, v := range p.values {
		b.printf("V%.1fh%d", base-v/p.top*svgRise, svgPlot/svgPoints)
	}
	b.printf("V%.1fZ\"/>\n", base)
}
