//go:build bench

package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/scalws/scalws/test/internal/testbed"
)

// cpuSpent reads the processes' CPU clocks, which unlike /proc/PID/stat are finer than a tick.
func cpuSpent(b *testbed.Bed, pids ...int) (sum time.Duration) {
	for _, pid := range pids {
		// The ID that clock_getcpuclockid(3) gives.
		const schedulerClock = 2
		var spent unix.Timespec
		b.Must(unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent))
		sum += time.Duration(spent.Nano())
	}
	return sum
}

// procNumber reads a field of a process's file, such as VmRSS of status.
func procNumber(b *testbed.Bed, pid int, file, field string) (n float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	b.Must(err)
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, err = fmt.Sscan(rest, &n)
	b.Must(err)
	return n
}

// procMB is procNumber for a size, in millions of bytes.
func procMB(b *testbed.Bed, pid int, file, field string) float64 {
	return procNumber(b, pid, file, field) * 1024 / 1e6
}

func residentMB(b *testbed.Bed, pid int) float64 { return procMB(b, pid, "status", "VmRSS") }

// mainPIDs returns the main process of each service that matches a glob.
func mainPIDs(b *testbed.Bed, glob string) (pids []int) {
	for _, text := range strings.Fields(b.Property(glob, "MainPID")) {
		pid, err := strconv.Atoi(text)
		b.Must(err)
		pids = append(pids, pid)
	}
	return pids
}
