package report

import (
	"strings"
	"testing"
	"time"
)

func TestProgress(t *testing.T) {
	const line = "scalwsctl: simulated 1h 0min and 20 requests so far"
	for inPlace, want := range map[bool]string{false: line + "\n", true: "\r" + line + "\r" + strings.Repeat(" ", len(line)) + "\r"} {
		var out strings.Builder
		var now time.Time
		progress := NewPrinter(&out, false).Progress(inPlace, func() time.Time { return now })
		progress.Show(time.Minute, 10)
		now = now.Add(3 * time.Second)
		progress.Show(time.Hour, 20)
		progress.Show(time.Hour, 30)
		progress.Clear()
		if out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	}
}
