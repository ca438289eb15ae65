package host

import (
	"context"
	"errors"
	"log"
	"path/filepath"
	"sync"

	"github.com/scalws/scalws/cgroupfs"
	"github.com/scalws/scalws/units"
)

// CgroupDir is the directory of a running unit's cgroup.
func CgroupDir(state units.State) string { return filepath.Join(cgroupfs.Root, state.ControlGroup) }

// Frozen asks the kernel, since systemd's own record can outlast the process that was frozen.
func Frozen(state units.State) bool {
	frozen, _ := cgroupfs.Frozen(CgroupDir(state))
	return frozen
}

// Freeze stops the processes of a unit that was last seen in state.
func (h *Host) Freeze(ctx context.Context, unit string, state units.State) error {
	return cgroupfs.Freeze(ctx, CgroupDir(state))
}

// Thaw lets a unit's processes go on.
func (h *Host) Thaw(ctx context.Context, unit string) error {
	state, err := h.Manager.State(ctx, unit)
	if err != nil {
		return err
	}
	return cgroupfs.Thaw(ctx, CgroupDir(state))
}

// Stop thaws a unit first, so that it can handle its stop signal.
func (h *Host) Stop(ctx context.Context, unit string) error {
	_ = h.Thaw(ctx, unit) // a unit that does not run has no cgroup
	return h.Manager.Stop(ctx, unit)
}

// reclaiming keeps a wave of freezes from filling the disk's queue with swap.
var reclaiming = make(chan struct{}, 2)

// Reclaim takes a frozen unit's memory in the background. Call cancel before thawing it.
func Reclaim(ctx context.Context, state units.State) (cancel func()) {
	ctx, cancel = context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case reclaiming <- struct{}{}:
			defer func() { <-reclaiming }()
		case <-ctx.Done():
			return
		}
		err := cgroupfs.Reclaim(ctx, CgroupDir(state))
		if err != nil && ctx.Err() == nil && !errors.Is(err, cgroupfs.ErrNoController) && !errors.Is(err, cgroupfs.ErrGone) {
			log.Print(err)
		}
	}()
	return cancel
}

// MemoryBytes is what a unit holds in RAM now, or nil if that is not known.
func MemoryBytes(state units.State) *uint64 {
	if state.ControlGroup == "" {
		return nil
	}
	bytes, err := cgroupfs.CurrentBytes(CgroupDir(state))
	if errors.Is(err, cgroupfs.ErrNoController) {
		bytes, err = cgroupfs.ResidentBytes(CgroupDir(state))
	}
	if err != nil {
		return nil
	}
	return &bytes
}

// ThawAll is for an agent that leaves: systemd 257 cannot stop a frozen unit, not even to shut down.
func (h *Host) ThawAll(ctx context.Context, frozen []string) {
	var all sync.WaitGroup
	for _, unit := range frozen {
		all.Go(func() {
			if err := h.Thaw(ctx, unit); err != nil {
				log.Print(err)
			}
		})
	}
	all.Wait()
}
