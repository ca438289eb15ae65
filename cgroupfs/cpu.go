package cgroupfs

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// CPU is a group's processor time since it was created.
type CPU struct {
	Usage time.Duration
	// Throttled is the time that the group's own quota kept it waiting.
	Throttled time.Duration
}

// ReadCPU reads the group whose absolute directory is dir. Its error may wrap
// ErrV1 or ErrGone. The kernel accounts usage in every v2 group; without the
// cpu controller there is no quota, so Throttled is then truly zero.
func ReadCPU(dir string) (CPU, error) {
	var usage, throttled uint64
	keys := []key{{"usage_usec", &usage}}
	if exists(dir, "cpu.max") { // only with the controller
		keys = append(keys, key{"throttled_usec", &throttled})
	}
	err := readKeys(dir, "cpu.stat", keys...)
	if errors.Is(err, errNoKey) && inV1(dir) { // v1 has a cpu.stat too, with other keys
		err = ErrV1
	}
	if err != nil {
		return CPU{}, diagnose(dir, "cpu", err)
	}
	return CPU{Usage: microseconds(usage), Throttled: microseconds(throttled)}, nil
}

// QuotaCores is the lowest CPU quota of a group and those above it, or +Inf if none has one.
func QuotaCores(dir string) (float64, error) {
	cores := math.Inf(1)
	for ; exists(dir, "cgroup.controllers"); dir = filepath.Dir(dir) {
		text, err := cgroups.ReadFile(dir, "cpu.max")
		if errors.Is(err, fs.ErrNotExist) || strings.HasPrefix(text, "max") {
			continue
		} else if err != nil {
			return 0, diagnose(dir, "cpu", err)
		}
		var quota, period float64
		if _, err := fmt.Sscan(text, &quota, &period); err != nil {
			return 0, fmt.Errorf("read cpu.max of %s: %w", dir, err)
		}
		cores = min(cores, quota/period)
	}
	return cores, nil
}

// SetCPUWeight sets a group's share of the CPU beside its siblings. Its error may wrap ErrNoController.
func SetCPUWeight(dir string, weight int) error {
	return set(dir, "cpu", "cpu.weight", strconv.Itoa(weight))
}

func microseconds(n uint64) time.Duration {
	return time.Duration(n) * time.Microsecond //nolint:gosec // Overflows after 292 years of CPU time.
}
