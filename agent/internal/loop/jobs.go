package loop

import (
	"context"
	"sync"
	"time"

	"github.com/scalws/scalws/agent/internal/layout"
	"github.com/scalws/scalws/units"
)

const (
	// JobTimeout is how long systemd may take over a job that waits for no process.
	JobTimeout   = time.Minute
	queryTimeout = 30 * time.Second
	queryRetry   = time.Second
)

// jobs run in the background. No state older than a unit's last job is delivered.
type jobs struct {
	// running holds the function that cancels each unit's job.
	running map[string]context.CancelFunc
	// unstarted jobs wait until the intent behind them is saved.
	unstarted []func()
	// queries holds the units being asked about: true if the answer is already out of date.
	queries map[string]bool

	// frozen holds the units that may be frozen, and freezing counts the freezes under way.
	frozen   map[string]frozenUnit
	freezing *sync.WaitGroup
}

func newJobs() jobs {
	return jobs{running: map[string]context.CancelFunc{}, queries: map[string]bool{}, frozen: map[string]frozenUnit{}, freezing: &sync.WaitGroup{}}
}

// Busy reports whether a job is running on the unit.
func (l *Loop) Busy(unit string) bool { return l.jobs.running[unit] != nil }

// Run runs a job on a unit that is not busy. Then it calls done under the lock, and observes the unit.
func (l *Loop) Run(unit string, timeout time.Duration, job func(context.Context, string) error, done func(error)) {
	ctx, cancel := context.WithTimeout(l.Context, timeout)
	l.jobs.running[unit] = cancel
	l.jobs.unstarted = append(l.jobs.unstarted, func() {
		defer cancel()
		err := job(ctx, unit)
		l.Do(func() {
			delete(l.jobs.running, unit)
			done(err)
			l.Observe(unit)
		})
	})
}

// Cancel ends the wait for a unit's job, if it has one. The job may still have its effect.
func (l *Loop) Cancel(unit string) {
	if cancel := l.jobs.running[unit]; cancel != nil {
		cancel()
	}
}

func (l *Loop) startJobs() {
	for _, job := range l.jobs.unstarted {
		go job()
	}
	l.jobs.unstarted = nil
}

// Changed locks, and takes the news that a unit may have changed state.
func (l *Loop) Changed(unit string) {
	l.Locked(func() {
		if l.engaged {
			l.Observe(unit)
		}
	})
}

// Observe asks for a unit's state, which the owner's Observed then gets.
func (l *Loop) Observe(unit string) {
	_, asking := l.jobs.queries[unit]
	if !asking && l.Busy(unit) {
		return
	}
	l.jobs.queries[unit] = asking
	if !asking {
		go l.query(unit)
	}
}

// Refresh is Observe, unless the unit is being asked about already.
func (l *Loop) Refresh(unit string) {
	if _, asking := l.jobs.queries[unit]; !asking {
		l.Observe(unit)
	}
}

func (l *Loop) query(unit string) {
	ctx, cancel := context.WithTimeout(l.Context, queryTimeout)
	defer cancel()
	state, err := l.Host.Systemd.State(ctx, unit)
	if err != nil {
		select {
		case <-l.Context.Done():
			return
		case <-time.After(queryRetry):
		}
	}
	l.Do(func() {
		stale := l.jobs.queries[unit]
		delete(l.jobs.queries, unit)
		switch {
		case l.Busy(unit):
		case stale || err != nil:
			l.Observe(unit)
		default:
			l.owner.Observed(unit, state)
		}
	})
}

// Locate tells the tenant and the host where a unit's cgroup is, and returns that, or "" if it has none.
func (l *Loop) Locate(unit string, state units.State) (cgroup string) {
	if cgroup = layout.CgroupDir(state); cgroup != "" {
		l.Tenant.Locate(cgroup)
		l.Host.Boots.Locate(unit, cgroup)
	}
	return cgroup
}

// Stop thaws and stops a unit. Its file allows a whole stop_timeout from SIGTERM
// to SIGKILL; a grace above zero allows less.
func (l *Loop) Stop(unit, cgroup string, stopTimeout, grace time.Duration, done func(error)) {
	l.endReclaim(unit)
	// The unit's memory can be gone before systemd says that it is stopping.
	l.Host.Usage.Changed(unit)
	stop := func(ctx context.Context, unit string) error {
		if cgroup != "" {
			_ = l.Host.Kernel.Thaw(ctx, cgroup) // it fails once the cgroup is gone, and the stop tells of any other fault
		}
		if grace > 0 {
			defer time.AfterFunc(grace, func() { l.kill(ctx, unit) }).Stop()
		}
		return l.Host.Systemd.Stop(ctx, unit)
	}
	l.Run(unit, stopTimeout+JobTimeout, stop, func(err error) {
		if err == nil {
			delete(l.jobs.frozen, unit)
		}
		done(err)
	})
}

func (l *Loop) kill(ctx context.Context, unit string) {
	if err := l.Host.Systemd.Kill(ctx, unit); err != nil && ctx.Err() == nil {
		l.Logf("%v", err)
	}
}
