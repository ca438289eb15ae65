//go:build bench

package bench

import (
	"fmt"
	"strings"
	"time"
)

const (
	chartWidth, chartLeft, chartRight = 860, 190, 60
	chartTop, rowHeight, rowGap       = 62, 56, 20
	loadColour, memoryColour          = "#c9ced6", "#9cc3e6"
	lateColour                        = "#c62828"
)

// burstChart draws the arrivals, and below them a row for each server: its memory
// over time, and a mark on the seconds in which a request came that waited too long.
func burstChart(name string, tr trace, standings []standing) string {
	arrivals := make(series, (tr.length+time.Second-1)/time.Second)
	for _, moment := range tr.schedule(arrivalSeed) {
		arrivals[moment/time.Second]++
	}
	var svg strings.Builder
	step := float64(chartWidth-chartLeft-chartRight) / float64(len(arrivals))
	x := func(second int) float64 { return chartLeft + float64(second)*step }
	floor := func(row int) int { return chartTop + row*(rowHeight+rowGap) + rowHeight }
	text := func(x float64, y int, attributes, words string) {
		fmt.Fprintf(&svg, "<text x=\"%.1f\" y=\"%d\" %s>%s</text>\n", x, y, attributes, words)
	}
	area := func(row int, title, note, colour string, values series, every time.Duration, most float64) {
		y := floor(row)
		fmt.Fprintf(&svg, `<path fill="%s" d="M%d %d`, colour, chartLeft, y)
		for i, n := range values {
			if i == len(values)-1 || values[i+1] != n {
				fmt.Fprintf(&svg, "V%.1fH%.1f", float64(y)-n*rowHeight/most, x(min((i+1)*int(every/time.Second), len(arrivals))))
			}
		}
		fmt.Fprintf(&svg, "V%dz\"/>\n", y)
		fmt.Fprintf(&svg, "<path stroke=\"#888\" d=\"M%d %dH%.1f\"/>\n", chartLeft, y, x(len(arrivals)))
		text(12, y-30, `font-weight="bold"`, title)
		text(12, y-12, "", note)
		text(x(len(arrivals))+8, y-rowHeight+9, `fill="#555"`, fmt.Sprintf("%.0f", most))
		text(x(len(arrivals))+8, y, `fill="#555"`, "0")
	}

	bottom := floor(len(standings))
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`+"\n", chartWidth, bottom+40)
	svg.WriteString("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n")
	text(12, 22, `font-size="15" font-weight="bold"`, "The "+name+" load")
	text(12, 42, "", fmt.Sprintf(`Blue: the whole server's memory, in MiB. <tspan fill="%s">Red: seconds in which a request came that took over %d ms.</tspan>`,
		lateColour, lateAfter.Milliseconds()))
	area(0, "arrivals", "requests a second", loadColour, arrivals, time.Second, arrivals.peak())
	most := 1.0
	for _, s := range standings {
		most = max(most, s.Memory.peak())
	}
	for i, s := range standings {
		area(i+1, s.server, fmt.Sprintf("%.1f %% late, %.0f MiB", s.LatePct, s.MeanMiB), memoryColour, s.Memory, memoryEvery, most)
		var marks strings.Builder
		for _, second := range s.LateSeconds {
			fmt.Fprintf(&marks, "M%.1f %dH%.1f", x(second), floor(i+1)+4, x(second+1))
		}
		fmt.Fprintf(&svg, "<path stroke=\"%s\" stroke-width=\"6\" d=\"%s\"/>\n", lateColour, &marks)
	}
	for second := 0; second <= len(arrivals); second += 10 * ((len(arrivals) + 119) / 120) {
		text(x(second), bottom+24, `text-anchor="middle" fill="#555"`, fmt.Sprint(second, " s"))
	}
	return svg.String() + "</svg>\n"
}
