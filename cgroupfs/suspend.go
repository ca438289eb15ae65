package cgroupfs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// A freeze is usually done at once, but waits for a process that is waiting for a disk.
const (
	firstFreezerPause = 200 * time.Microsecond
	lastFreezerPause  = 20 * time.Millisecond
)

// Frozen reports whether a group's processes are frozen, or are about to be.
// Its error may wrap ErrV1 or ErrGone.
func Frozen(dir string) (bool, error) {
	if asked, err := os.ReadFile(filepath.Join(dir, "cgroup.freeze")); err == nil && string(asked) == "1\n" {
		return true, nil
	}
	return allFrozen(dir)
}

func allFrozen(dir string) (bool, error) {
	var frozen uint64
	if err := readKeys(dir, "cgroup.events", key{"frozen", &frozen}); err != nil {
		return false, fmt.Errorf("read cgroup.events of %s: %w", dir, cause(dir, noController, err))
	}
	return frozen == 1, nil
}

// Freeze returns once the kernel has frozen all of a group's processes. If ctx ends
// during the wait, the group may still freeze: only Thaw takes the request back.
// Its error may wrap ErrV1 or ErrGone.
//
// A frozen process handles no signal, so thaw a group before asking it to stop.
func Freeze(ctx context.Context, dir string) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("freeze %s: %w", dir, err)
	}
	if err := set(dir, noController, "cgroup.freeze", "1"); err != nil {
		return err
	}
	return awaitFrozen(ctx, dir, true)
}

// Thaw returns once a group's processes go on, which they do not while a group above
// is frozen. It thaws even if ctx has ended. Its error may wrap ErrV1 or ErrGone.
func Thaw(ctx context.Context, dir string) error {
	if err := set(dir, noController, "cgroup.freeze", "0"); err != nil {
		return err
	}
	return awaitFrozen(ctx, dir, false)
}

func awaitFrozen(ctx context.Context, dir string, want bool) error {
	for pause := firstFreezerPause; ; pause = min(2*pause, lastFreezerPause) {
		if frozen, err := allFrozen(dir); err != nil || frozen == want {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for the freezer of %s: %w", dir, ctx.Err())
		case <-time.After(pause):
		}
	}
}

// Reclaim takes from a group all the memory that the kernel can: its file cache
// and, with swap, the rest. It goes in steps, so that ctx can end it. Linux 5.19
// brought memory.reclaim.
func Reclaim(ctx context.Context, dir string) error {
	for ctx.Err() == nil {
		err := set(dir, "memory", "memory.reclaim", "16M")
		if errors.Is(err, syscall.EAGAIN) { // less than that was left
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
