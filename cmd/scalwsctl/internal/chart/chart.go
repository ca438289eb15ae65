// Package chart draws load and workers over time, as text or as SVG.
package chart

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// A Chart is panels that share one time axis. Those of workers share a scale too.
type Chart struct {
	Title, Subtitle string
	Length          time.Duration
	Load            Panel
	Workers         []Panel
}

// A Panel is one quantity.
type Panel struct {
	Title, Summary string
	// Means returns the averages over n equal parts of the time.
	Means func(n int) []float64
}

// A plot is a panel at one width.
type plot struct {
	Panel
	values []float64
	top    float64
}

// plots returns the load first.
func (c Chart) plots(n int) []plot {
	load := c.Load.Means(n)
	plots := []plot{{c.Load, load, roundUp(slices.Max(load))}}
	most := 1.0
	for _, p := range c.Workers {
		values := p.Means(n)
		most = max(most, math.Ceil(slices.Max(values)))
		plots = append(plots, plot{Panel: p, values: values})
	}
	for i := range c.Workers {
		plots[i+1].top = most
	}
	return plots
}

// roundUp keeps two significant digits.
func roundUp(v float64) float64 {
	if v <= 0 {
		return 1
	}
	unit := math.Pow(10, math.Floor(math.Log10(v))-1)
	return math.Ceil(v/unit-1e-6) * unit
}

func number(v float64) string { return strconv.FormatFloat(v, 'g', 6, 64) }

type tick struct {
	// at is a share of the length.
	at    float64
	label string
}

// ticks returns at most 8, at round times.
func (c Chart) ticks() (ticks []tick) {
	for _, unit := range []struct {
		size   time.Duration
		suffix string
		steps  []int
	}{
		{time.Millisecond, "ms", []int{1, 10, 100, 200}},
		{time.Second, "s", []int{1, 2, 5, 10, 15, 30}},
		{time.Minute, "min", []int{1, 2, 5, 10, 15, 30}},
		{time.Hour, "h", []int{1, 2, 4, 6, 12}},
		{24 * time.Hour, "d", []int{1, 2, 7, 14, 30, 60}},
	} {
		for _, step := range unit.steps {
			if c.Length/(unit.size*time.Duration(step)) > 7 {
				continue
			}
			for n := 0; unit.size*time.Duration(n) <= c.Length; n += step {
				ticks = append(ticks, tick{float64(n) * float64(unit.size) / float64(c.Length), fmt.Sprint(n, unit.suffix)})
			}
			return ticks
		}
	}
	return nil
}

// shorten fits text to so many characters.
func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return text
}
