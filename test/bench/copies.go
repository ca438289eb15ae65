//go:build bench

package bench

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"time"
)

// copies is how many processes held an app. It means the same under any server.
type copies struct {
	mean float64
	peak int
}

// sampleCopies counts in the middle of each second, away from the decisions at its edges.
func sampleCopies(ctx context.Context, file string, start time.Time, length time.Duration) (c copies) {
	sum, samples := 0, 0
	for at := time.Second / 2; at < length && sleepUntil(ctx, start.Add(at)); at += time.Second {
		n := countCopies(file)
		sum, samples, c.peak = sum+n, samples+1, max(c.peak, n)
	}
	c.mean = float64(sum) / float64(max(samples, 1))
	return c
}

// countCopies counts the processes that map a file, whose path must have no symlink.
func countCopies(file string) (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/maps") // fails only on a bad pattern
	for _, path := range paths {
		// A process that has ended since has no maps, and is no copy.
		if maps, _ := os.ReadFile(path); bytes.Contains(maps, []byte(" "+file+"\n")) {
			n++
		}
	}
	return n
}
