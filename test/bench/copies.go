//go:build bench

package bench

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// copies is how many processes held an app. It means the same under any server.
type copies struct {
	mean float64
	peak int
	// each is the count in each second.
	each []int
}

// sampleCopies counts in the middle of each second, away from the decisions at its edges.
func sampleCopies(ctx context.Context, file string, start time.Time, length time.Duration) (c copies) {
	sum := 0
	for at := time.Second / 2; at < length && sleepUntil(ctx, start.Add(at)); at += time.Second {
		n := countCopies(file)
		sum, c.each, c.peak = sum+n, append(c.each, n), max(c.peak, n)
	}
	c.mean = float64(sum) / float64(max(len(c.each), 1))
	return c
}

// census is what every process mapped a moment ago. Loads that run side by side
// share it, because reading it takes CPU from the servers.
var census struct {
	sync.Mutex
	taken time.Time
	maps  [][]byte
}

// countCopies counts the processes that map a file, whose path must have no symlink.
func countCopies(file string) (n int) {
	census.Lock()
	defer census.Unlock()
	if time.Since(census.taken) > 100*time.Millisecond {
		census.maps = nil
		paths, _ := filepath.Glob("/proc/[0-9]*/maps") // fails only on a bad pattern
		for _, path := range paths {
			// A process that has ended since has no maps, and is no copy.
			maps, _ := os.ReadFile(path)
			census.maps = append(census.maps, maps)
		}
		census.taken = time.Now()
	}
	for _, maps := range census.maps {
		if bytes.Contains(maps, []byte(" "+file+"\n")) {
			n++
		}
	}
	return n
}
