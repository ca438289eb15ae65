package cgroupfs

import (
	"errors"
	"time"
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

func microseconds(n uint64) time.Duration {
	return time.Duration(n) * time.Microsecond //nolint:gosec // Overflows after 292 years of CPU time.
}
