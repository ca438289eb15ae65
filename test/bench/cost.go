//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A cost is what one run of a program took.
type cost struct {
	wall, cpu time.Duration
	peakMiB   float64
}

func (c cost) String() string {
	return fmt.Sprintf("%.2f s, %.2f s of CPU, %.1f MiB at most", c.wall.Seconds(), c.cpu.Seconds(), c.peakMiB)
}

// runCosted runs a program and returns what it printed. It polls for peak memory,
// because a child's ru_maxrss starts at the peak of the parent that it forked from.
func runCosted(cmd *exec.Cmd) (string, cost, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return "", cost{}, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	var c cost
	for tick := time.Tick(5 * time.Millisecond); ; {
		select {
		case <-tick:
			c.peakMiB = max(c.peakMiB, peakMiB(cmd.Process.Pid))
		case err := <-ended:
			if err != nil {
				return "", cost{}, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
			}
			c.wall, c.cpu = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return stdout.String(), c, nil
		}
	}
}

// peakMiB is 0 for a process that has ended.
func peakMiB(pid int) float64 {
	var kib float64
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}
