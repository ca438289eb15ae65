//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	requestsADay = 1_000_000
	secondsADay  = 24 * 60 * 60
)

// A format writes one second's requests.
type format func(w io.Writer, second, requests int)

func csvRow(w io.Writer, second, requests int) {
	if second == 0 {
		fmt.Fprintln(w, "seconds,requests")
	}
	fmt.Fprintf(w, "%d,%d\n", second, requests)
}

func logLines(w io.Writer, second, requests int) {
	stamp := time.Date(2025, time.March, 1, 0, 0, second, 0, time.UTC).Format("02/Jan/2006:15:04:05 -0700")
	for i := range requests {
		fmt.Fprintf(w, "192.0.2.%d - - [%s] \"GET /items/%d HTTP/1.1\" 200 512 \"-\" \"curl/8.5.0\"\n", i, stamp, second)
	}
}

// writeDays writes days whose rate swings between a fifth and nine fifths of its mean.
func writeDays(b *testbed.Bed, days int, write format) string {
	before := func(second int) int {
		day := float64(second) / secondsADay
		return int(math.Round(requestsADay * (day - 0.8*math.Sin(2*math.Pi*day)/(2*math.Pi))))
	}
	file, err := os.Create(b.Path("days"))
	b.Must(err)
	w := bufio.NewWriter(file)
	for second := range days * secondsADay {
		write(w, second, before(second+1)-before(second))
	}
	b.Must(w.Flush())
	b.Must(file.Close())
	return file.Name()
}

func TestSimulationSpeed(t *testing.T) {
	t.Run("days", func(t *testing.T) {
		testbed.Run(t, func(b *testbed.Bed) {
			b.Patience = 5 * time.Minute
			sleeper.install(b)
			b.WriteConfig(targetTracking.config(sleeper))
			measureDays(t, b, "CSV", csvRow)
			measureDays(t, b, "access log", logLines)
			logHostLoad(t)
		})
	})
}

func measureDays(t *testing.T, b *testbed.Bed, name string, write format) {
	run := func(days int) cost {
		_, c := simulate(b, writeDays(b, days, write), days*requestsADay, "--service-time=100ms", "--boot-time=1s")
		return c
	}
	one, ten := run(1), run(10)
	goal(t, one.wall < 5*time.Second, "%s, one day: %s (goal: under 5 s)", name, one)
	// CPU time, since other work on the host would skew a ratio of wall times.
	longer, larger := ten.cpu.Seconds()/one.cpu.Seconds(), ten.peakMiB/one.peakMiB
	goal(t, longer <= 13, "%s, ten days: %s; %.1f times the CPU (goal: about 10, at most 13)", name, ten, longer)
	goal(t, larger <= 1.1, "%s, ten days: %.2f times the memory (goal: 1, at most 1.1 for the collector's jitter)", name, larger)
}
