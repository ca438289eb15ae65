package chart

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Dot is one character at a place.
type Dot struct {
	X, Y float64
	Mark rune
}

// Scatter draws dots as text, later ones over earlier ones. Y is on the scale of its square root, which shows small values apart.
func Scatter(xTitle, yTitle string, dots []Dot) string {
	const height, width = 9, 60
	var right, top float64
	for _, d := range dots {
		right, top = max(right, d.X), max(top, d.Y)
	}
	right, top = roundUp(right), roundUp(top)
	cells := make([][]rune, height)
	for row := range cells {
		cells[row] = slices.Repeat([]rune{' '}, width)
	}
	for _, d := range dots {
		cells[int(math.Round(math.Sqrt(d.Y/top)*(height-1)))][int(math.Round(d.X/right*(width-1)))] = d.Mark
	}
	lines := []string{yTitle}
	for row := height - 1; row >= 0; row-- {
		label := ""
		if share := float64(row) / (height - 1); row%2 == 0 {
			label = number(math.Round(share*share*top*100) / 100)
		}
		lines = append(lines, strings.TrimRight(fmt.Sprintf("%*s │%s", margin, label, string(cells[row])), " "))
	}
	indent := strings.Repeat(" ", margin)
	return strings.Join(append(lines, indent+" └"+strings.Repeat("─", width), fmt.Sprintf("%s  0%*s", indent, width-1, number(right)+" "+xTitle)), "\n")
}
