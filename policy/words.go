package policy

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// ratio shows two decimals, or as many as it takes for 0.7499 not to read as
// the 0.75 that it is being compared with.
func ratio(x float64) string {
	x = round(x)
	for decimals, scale := 2, 100.0; decimals < 9; decimals, scale = decimals+1, scale*10 {
		shown := math.Round(x*scale) / scale
		if onThreshold := math.Mod(round(shown*20), 1) == 0; shown == x || !onThreshold {
			return strconv.FormatFloat(shown, 'f', decimals, 64)
		}
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

func number(x float64) string {
	return strconv.FormatFloat(math.Round(x*100)/100, 'f', -1, 64)
}

func percent(x float64) string { return number(x*100) + "%" }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// duration writes 10m where Duration.String writes 10m0s.
func duration(d time.Duration) string {
	text := d.Round(time.Millisecond).String()
	if strings.HasSuffix(text, "m0s") {
		return strings.TrimSuffix(text, "0s")
	}
	return text
}

func clause(text string) string { return strings.TrimRight(text, ". ") }

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if first == utf8.RuneError {
		return text
	}
	return clause(string(unicode.ToUpper(first))+text[size:]) + "."
}
