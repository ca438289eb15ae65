package testbed

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// alwaysAtOnce tests run however busy the host is, since its load may not be theirs.
const alwaysAtOnce = 2

var (
	nextTurn sync.Mutex
	running  atomic.Int32
)

// waitTurn holds a test back while the cores are crowded. Some tests mostly wait and others
// burn CPU, so no fixed number of them both fills a fast host and spares a slow one.
func waitTurn(t *testing.T) {
	t.Helper()
	nextTurn.Lock()
	defer nextTurn.Unlock()
	for running.Load() >= alwaysAtOnce {
		threads, err := meanRunnable()
		if err != nil {
			t.Fatal(err)
		}
		if threads <= 1.5*float64(runtime.NumCPU()) {
			break
		}
	}
	running.Add(1)
	t.Cleanup(func() { running.Add(-1) })
}

// meanRunnable is how many other threads have or want a core. The load average would lag by a minute.
func meanRunnable() (float64, error) {
	const samples = 10
	sum := 0
	for range samples {
		time.Sleep(40 * time.Millisecond)
		line, err := os.ReadFile("/proc/loadavg")
		if err != nil {
			return 0, err
		}
		var average float64
		var runnable int
		if _, err := fmt.Sscanf(string(line), "%f %f %f %d/", &average, &average, &average, &runnable); err != nil {
			return 0, fmt.Errorf("/proc/loadavg: %w", err)
		}
		sum += runnable - 1
	}
	return float64(sum) / samples, nil
}
