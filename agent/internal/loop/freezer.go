package loop

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/scalws/scalws/cgroupfs"
)

// Units are frozen through the kernel, and not through systemd. Its replies get lost
// in a daemon-reload, and its record of a freeze can outlast the frozen process.

const leaveTimeout = 10 * time.Second

type frozenUnit struct {
	cgroup     string
	endReclaim context.CancelFunc
}

// Frozen asks the kernel about a unit. If it is frozen, its memory is reclaimed, and Close will thaw it.
func (l *Loop) Frozen(unit, cgroup string) bool {
	if cgroup == "" {
		return false
	}
	frozen, _ := l.Host.Kernel.Frozen(cgroup) // a cgroup that is gone holds nothing back
	if frozen {
		l.reclaim(unit, cgroup)
	}
	return frozen
}

// Freeze stops a unit's processes, and then takes their memory in the background.
func (l *Loop) Freeze(unit, cgroup string, done func(error)) {
	l.endReclaim(unit)
	l.jobs.frozen[unit] = frozenUnit{cgroup: cgroup}
	l.jobs.freezing.Add(1)
	freeze := func(ctx context.Context, _ string) error {
		defer l.jobs.freezing.Done()
		return l.Host.Kernel.Freeze(ctx, cgroup)
	}
	l.Run(unit, JobTimeout, freeze, func(err error) {
		if err == nil {
			l.reclaim(unit, cgroup)
		}
		done(err)
	})
}

// Thaw lets a unit's processes go on.
func (l *Loop) Thaw(unit, cgroup string, done func(error)) {
	l.endReclaim(unit)
	l.Run(unit, JobTimeout, func(ctx context.Context, _ string) error { return l.Host.Kernel.Thaw(ctx, cgroup) }, func(err error) {
		if err == nil {
			delete(l.jobs.frozen, unit)
			l.Host.Usage.Changed(unit)
		}
		done(err)
	})
}

func (l *Loop) reclaim(unit, cgroup string) {
	if l.jobs.frozen[unit].endReclaim != nil {
		return
	}
	ctx, cancel := context.WithCancel(l.Context)
	l.jobs.frozen[unit] = frozenUnit{cgroup, cancel}
	go func() {
		defer cancel()
		err := l.Host.Kernel.Reclaim(ctx, cgroup)
		if err == nil {
			l.Host.Usage.Changed(unit)
		} else if ctx.Err() == nil && !errors.Is(err, cgroupfs.ErrNoController) && !errors.Is(err, cgroupfs.ErrGone) {
			l.Logf("%v", err)
		}
	}()
}

func (l *Loop) endReclaim(unit string) {
	if f := l.jobs.frozen[unit]; f.endReclaim != nil {
		f.endReclaim()
	}
}

// thawAll waits for the freezes under way, which would otherwise undo it.
func (l *Loop) thawAll() {
	l.jobs.freezing.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.Context), leaveTimeout)
	defer cancel()
	var frozen map[string]frozenUnit
	l.Locked(func() { frozen, l.jobs.frozen = l.jobs.frozen, map[string]frozenUnit{} })
	var all sync.WaitGroup
	for _, unit := range frozen {
		all.Go(func() {
			if err := l.Host.Kernel.Thaw(ctx, unit.cgroup); err != nil && !errors.Is(err, cgroupfs.ErrGone) {
				l.Logf("%v", err)
			}
		})
	}
	all.Wait()
}

// MemoryBytes is what a unit holds in RAM now, or nil if that is not known. It needs no lock.
func (l *Loop) MemoryBytes(cgroup string) *uint64 {
	if cgroup == "" {
		return nil
	}
	bytes, err := l.Host.Kernel.MemoryBytes(cgroup)
	if err != nil {
		return nil
	}
	return &bytes
}
