package cgroupfs

import (
	"context"
	"errors"
	"syscall"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// Frozen reports whether the kernel has frozen all of a group's processes.
func Frozen(dir string) (bool, error) {
	var frozen uint64
	err := readKeys(dir, "cgroup.events", key{"frozen", &frozen})
	return frozen == 1, err
}

// Reclaim takes from a group all the memory that the kernel can: its file cache
// and, with swap, the rest. It goes in steps, so that ctx can end it. Linux 5.19
// brought memory.reclaim.
func Reclaim(ctx context.Context, dir string) error {
	for ctx.Err() == nil {
		err := cgroups.WriteFile(dir, "memory.reclaim", "16M")
		if errors.Is(err, syscall.EAGAIN) { // less than that was left
			return nil
		} else if err != nil {
			return diagnose(dir, "memory", err)
		}
	}
	return ctx.Err()
}
