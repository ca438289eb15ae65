package report

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/scalws/scalws/agent/admin"
)

// sparkline scales to its own peak. Only zero gets the lowest bar.
func sparkline(points []admin.Point, value func(admin.Point) int32) string {
	bars, peak := []rune("▁▂▃▄▅▆▇█"), int64(1)
	for _, p := range points {
		peak = max(peak, int64(value(p)))
	}
	line := make([]rune, len(points))
	for i, p := range points {
		line[i] = bars[(int64(max(value(p), 0))*7+peak-1)/peak]
	}
	return string(line)
}

// brief takes six columns at most.
func brief(v float64) string {
	switch {
	case v < 100:
		return figure(v)
	case v < 99999:
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.0fk", v/1000)
}

func latency(ms float64) string {
	if ms < 1000 {
		return brief(ms) + "ms"
	}
	return brief(ms/1000) + "s"
}

func share(ratio float64) string {
	if ratio > 0 && ratio < 0.01 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", ratio*100)
}

// shorten cuts the middle, since names tend to differ at either end.
func shorten(name string, columns int) string {
	runes := []rune(name)
	if len(runes) <= columns {
		return name
	}
	tail := (columns - 1) / 2
	return string(runes[:columns-1-tail]) + "…" + string(runes[len(runes)-tail:])
}

func clip(line []span, columns int) []span {
	for i, s := range line {
		n := utf8.RuneCountInString(s.text)
		if n > columns {
			return append(slices.Clone(line[:i]), span{s.style, string([]rune(s.text)[:columns])})
		}
		columns -= n
	}
	return line
}
