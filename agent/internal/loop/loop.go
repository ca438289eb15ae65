// Package loop is what apps and pools have in common: one lock, under which each event is
// applied and reconciled; saving; jobs on units; commands; the audit log and revisions' files.
//
// Nothing under the lock waits for systemd, a proxy or an fsync, so no app delays another,
// and status always answers. Unless a method says that it locks, call it under the lock.
package loop

import (
	"context"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/capacity"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// An Owner is the app or pool that a Loop runs.
type Owner struct {
	// Record is the name under which Intent is saved. Steering is a part of Intent.
	Record   string
	Intent   any
	Steering *Steering
	// Size returns the target in workers, or the ceiling.
	Size func() int
	// Reconcile acts on the difference between what is wanted and what is seen.
	Reconcile func()
	// Observed takes a unit's state from systemd.
	Observed func(unit string, state units.State)
}

// A Loop runs one app or pool, or a Part of one.
type Loop struct {
	*whole
	// Subject is what its snapshots and audit entries are about. It is ID, except in a Part.
	Subject string
	// LastWindow is the snapshot that audit entries carry.
	LastWindow *policy.Snapshot

	steering  *Steering
	size      func() int
	windowEnd time.Time
}

// whole is what a Loop shares with its parts.
type whole struct {
	// ID is TenantName/Name.
	ID, TenantName, Name string
	Host                 *host.Host
	Tenant               *tenant.Tenant
	// Context ends when the Loop is closed.
	Context context.Context

	// Now is the time of the present event.
	Now       time.Time
	Optimizer config.Optimizer

	owner  Owner
	cancel context.CancelFunc
	mu     sync.Mutex
	// engaged is false until the owner has been told what to do with the units that it adopted.
	engaged bool
	alarm   *time.Timer
	alarmAt time.Time
	// unsaved and unsynced say that the intent has changed, and that the change must outlast a reboot.
	unsaved, unsynced bool
	// waitsToBoot is set once a start has been told to wait in this reconciliation.
	waitsToBoot bool

	jobs      jobs
	revisions map[string]*revisionFiles
	waiters   []*waiter
}

// New returns a Loop that reconciles only after Engage.
func New(ctx context.Context, h *host.Host, t *tenant.Tenant, id string, owner Owner) *Loop {
	w := &whole{ID: id, Host: h, Tenant: t, owner: owner, jobs: newJobs(), revisions: map[string]*revisionFiles{}}
	l := &Loop{whole: w, Subject: id, steering: owner.Steering, size: owner.Size}
	l.TenantName, l.Name, _ = strings.Cut(id, "/")
	l.Context, l.cancel = context.WithCancel(ctx)
	l.alarm = time.AfterFunc(time.Hour, l.wake)
	return l
}

// Part returns a Loop with the same lock, record and jobs, but a target, windows and audit entries of its own.
func (l *Loop) Part(subject string, steering *Steering, size func() int) *Loop {
	return &Loop{whole: l.whole, Subject: subject, steering: steering, size: size}
}

// Do locks, applies an event and reconciles. After Close it does nothing.
func (l *Loop) Do(event func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Context.Err() != nil {
		return
	}
	l.Now = time.Now()
	l.alarmAt = l.Now.Add(time.Hour)
	if event(); !l.engaged {
		return
	}
	waited := l.waitsToBoot
	l.waitsToBoot = false
	l.owner.Reconcile()
	if waited && !l.waitsToBoot {
		l.Host.Boots.Withdraw(l.asUser())
	}
	l.Flush()
	l.startJobs()
	l.answerWaiters()
	l.alarm.Reset(time.Until(l.alarmAt))
}

// DoUnlessItCanWait is Do for events that may come by the thousand. Those that report true share one reconciliation a moment later.
func (l *Loop) DoUnlessItCanWait(event func() (canWait bool)) {
	const moment = 50 * time.Millisecond
	var canWait bool
	l.Locked(func() {
		if canWait = event(); canWait && l.Now.Add(moment).Before(l.alarmAt) {
			l.alarmAt = l.Now.Add(moment)
			l.alarm.Reset(moment)
		}
	})
	if !canWait {
		l.wake()
	}
}

func (l *Loop) wake() { l.Do(func() {}) }

// Locked locks, and runs a function that needs no reconciliation.
func (l *Loop) Locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Now = time.Now()
	f()
}

// Engage lets the owner act from now on.
func (l *Loop) Engage() { l.engaged = true }

// Engaged reports whether Engage has been called.
func (l *Loop) Engaged() bool { return l.engaged }

// Close locks, lets go of the units, and thaws those that are frozen, which could not act on a SIGTERM.
func (l *Loop) Close() {
	l.Locked(func() {
		l.cancel()
		l.alarm.Stop()
		l.Flush()
		l.Host.Boots.Forget(l.asUser())
	})
	l.thawAll()
}

// Due reports whether a deadline has passed, and otherwise asks to reconcile again then.
func (l *Loop) Due(deadline time.Time) bool {
	if !l.Now.Before(deadline) {
		return true
	}
	if deadline.Before(l.alarmAt) {
		l.alarmAt = deadline
	}
	return false
}

// AgainIn asks to reconcile again after a time.
func (l *Loop) AgainIn(d time.Duration) { l.Due(l.Now.Add(max(d, 1))) }

// WindowEnded returns the end of a window that has just closed. Ends are multiples of
// the interval, so that a cooldown of six windows never takes a seventh through jitter.
func (l *Loop) WindowEnded() (end time.Time, ended bool) {
	end = l.Now.Truncate(l.Optimizer.Interval)
	ended = !l.windowEnd.IsZero() && !l.Now.Before(l.windowEnd)
	l.windowEnd = end.Add(l.Optimizer.Interval)
	l.Due(l.windowEnd)
	return end, ended
}

// WindowIsOver reports whether the open window's end has come, or no window is open.
func (l *Loop) WindowIsOver() bool { return !l.Now.Before(l.windowEnd) }

// AbandonWindow keeps the open window from ending, and forgets the last.
func (l *Loop) AbandonWindow() { l.windowEnd, l.LastWindow = time.Time{}, nil }

// Save has the intent saved for the next agent, before any job that follows from it starts.
func (l *Loop) Save() { l.unsaved = true }

// SaveDurably is Save for what must outlast a reboot. The fsync runs in the background, and a command's Wait waits for it.
func (l *Loop) SaveDurably() { l.unsaved, l.unsynced = true, true }

// Flush saves now what has been asked for. It goes before any act that is not a job.
func (l *Loop) Flush() {
	if l.unsaved {
		l.Host.Store.Put(l.owner.Record, l.owner.Intent)
	}
	if l.unsynced {
		l.Host.Store.SyncSoon(l.owner.Record)
	}
	l.unsaved, l.unsynced = false, false
}

// Logf writes to the agent's log.
func (l *Loop) Logf(format string, args ...any) { log.Print(l.ID, ": ", fmt.Sprintf(format, args...)) }

func (l *Loop) asUser() capacity.Owner { return capacity.Owner{Tenant: l.TenantName, ID: l.ID} }

// MayBoot asks for a unit's turn. After one refusal it refuses all others in this
// reconciliation, so ask for the most urgent first. The turn ends with Host.Boots.Done.
func (l *Loop) MayBoot(unit string, urgency capacity.Urgency) bool {
	l.waitsToBoot = l.waitsToBoot || !l.Host.Boots.Admit(l.asUser(), unit, urgency, l.wake)
	return !l.waitsToBoot
}

// UseCores tells the host how many cores the owner's workers use.
func (l *Loop) UseCores(used float64) { l.Host.Cores.Report(l.asUser(), used) }

// AvailableCores returns those that the owner could have.
func (l *Loop) AvailableCores() (cores float64, known bool) {
	return l.Host.Cores.Available(l.asUser())
}
