//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	workersEvery = 500 * time.Millisecond
	// Reading a proportional set size walks the process's page tables, which takes CPU from the server.
	memoryEvery = 2 * time.Second
)

// A series is readings at even steps.
type series []float64

func (s series) mean() (mean float64) {
	for _, reading := range s {
		mean += reading / float64(len(s))
	}
	return mean
}

func (s series) peak() float64 { return slices.Max(append(series{0}, s...)) }

// usage is what a server held during a load.
type usage struct{ Workers, MemoryMiB series }

// A meter finds a server's processes. A bed has a PID namespace of its own,
// so they are all those that came after the meter, whoever their parent is.
type meter struct {
	earlier      []int
	countWorkers func(pids []int) int
	keeps        func(pid int) bool
}

func newMeter(countWorkers func(pids []int) int) meter {
	return meter{allPIDs(), countWorkers, func(int) bool { return true }}
}

func (m meter) only(keeps func(pid int) bool) meter {
	m.keeps = keeps
	return m
}

func (m meter) pids() []int {
	return slices.DeleteFunc(allPIDs(), func(pid int) bool { return slices.Contains(m.earlier, pid) || !m.keeps(pid) })
}

func (m meter) workers() float64 { return float64(m.countWorkers(m.pids())) }

// memoryMiB sums proportional set sizes, in which a shared page counts once.
func (m meter) memoryMiB() (sum float64) {
	for _, pid := range m.pids() {
		var kib float64
		_, rest, _ := strings.Cut(procText(pid, "smaps_rollup"), "\nPss:")
		_, _ = fmt.Sscan(rest, &kib) // a process that has ended holds nothing
		sum += kib / 1024
	}
	return sum
}

// watch reads in the middle of each step, so that a reading stands for the whole step.
func (m meter) watch(ctx context.Context, start time.Time, length time.Duration) (u usage) {
	sample := func(every time.Duration, read func() float64) (s series) {
		for at := min(every, length) / 2; at < length && sleepUntil(ctx, start.Add(at)); at += every {
			s = append(s, read())
		}
		return s
	}
	var sampling sync.WaitGroup
	sampling.Go(func() { u.Workers = sample(workersEvery, m.workers) })
	sampling.Go(func() { u.MemoryMiB = sample(memoryEvery, m.memoryMiB) })
	sampling.Wait()
	return u
}

func allPIDs() (pids []int) {
	entries, _ := os.ReadDir("/proc") // a run in which no process is found fails
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// procText is empty for a process that has ended.
func procText(pid int, file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return string(text)
}

// cgroupOf is a process's path in the cgroup v2 tree, and empty if it has ended.
func cgroupOf(pid int) string {
	_, rest, _ := strings.Cut(procText(pid, "cgroup"), "0::")
	return strings.TrimSpace(rest)
}
