package report

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// size writes bytes as systemctl does: 512B, 1.8G.
func size(bytes uint64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%dB", bytes)
	}
	value, suffixes := float64(bytes)/1024, "KMGTPE"
	for value >= 1023.95 {
		value, suffixes = value/1024, suffixes[1:]
	}
	return fmt.Sprintf("%.1f%c", value, suffixes[0])
}

// age writes the two largest units of d.
func age(d time.Duration) string {
	s := max(0, int64(d/time.Second))
	switch {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dmin %ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh %dmin", s/3600, s%3600/60)
	}
	return fmt.Sprintf("%dd %dh", s/86400, s%86400/3600)
}

// figure keeps one decimal, unless it is zero.
func figure(v float64) string { return strconv.FormatFloat(math.Round(v*10)/10, 'f', -1, 64) }

func percent(ratio float64) string { return figure(ratio*100) + "%" }

// Count writes "1 app" or "2 apps".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
