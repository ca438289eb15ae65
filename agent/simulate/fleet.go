package simulate

import (
	"slices"
	"time"
)

type phase int

const (
	absent  phase = iota
	waiting       // for its turn to boot
	starting
	ready
	draining
)

type worker struct {
	phase   phase
	readyAt time.Duration
	held    int
	// computing holds the requests that need its one thread, which the first has.
	computing []request
}

// A fleet is an app's slots, by number. It grows and shrinks as agent/internal/app does.
type fleet struct {
	slots     []*worker
	target    int
	nextReady time.Duration
	standbys  standbys

	// history holds how many workers existed, up to accounted.
	history   Series
	accounted time.Duration
	peak      int
}

func (f *fleet) count(p phase) (n int) {
	for _, w := range f.slots {
		if w.phase == p {
			n++
		}
	}
	return n
}

// account must precede each change in how many workers exist.
func (f *fleet) account(now time.Duration) {
	if now > f.accounted {
		existing := len(f.slots) - f.count(absent) - f.count(waiting)
		f.history.add(f.accounted, now, float64(existing))
		f.accounted, f.peak = now, max(f.peak, existing)
	}
}

func (f *fleet) resize(target int, now, bootTime time.Duration) {
	f.account(now)
	dismissed := f.count(ready) - target
	for ; f.target < target; f.target++ {
		f.grow(now, bootTime)
	}
	// Those that do not serve go first, then the highest.
	for _, p := range []phase{waiting, starting, ready} {
		for _, w := range slices.Backward(f.slots) {
			if f.target > target && w.phase == p {
				f.target--
				if w.phase = draining; w.held == 0 {
					w.phase = absent
				}
			}
		}
	}
	f.standbys.fit(target, dismissed, now, bootTime)
	f.admit(now)
}

// grow takes back a draining worker, or else starts the lowest free slot.
func (f *fleet) grow(now, bootTime time.Duration) {
	if w := f.lowest(draining); w != nil {
		w.phase = ready
		return
	}
	// A new one, since a boot that was given up may still be computing.
	w := &worker{phase: waiting}
	if i := slices.IndexFunc(f.slots, func(w *worker) bool { return w.phase == absent }); i >= 0 {
		f.slots[i] = w
	} else {
		f.slots = append(f.slots, w)
	}
	if len(f.standbys.booted) > 0 {
		w.phase, w.readyAt = starting, f.standbys.take(now, bootTime)
	}
}

// begin starts the waiting workers for as long as boot lets it.
func (f *fleet) begin(now, bootTime time.Duration, boot func(*worker) bool) {
	for w := f.lowest(waiting); w != nil; w = f.lowest(waiting) {
		if w.readyAt = now + bootTime; !boot(w) {
			break
		}
		f.account(now)
		w.phase = starting
	}
	f.admit(now)
}

func (f *fleet) lowest(p phase) *worker {
	for _, w := range f.slots {
		if w.phase == p {
			return w
		}
	}
	return nil
}

// admit puts the workers that have booted in the rotation.
func (f *fleet) admit(now time.Duration) {
	f.nextReady = never
	for _, w := range f.slots {
		switch {
		case w.phase != starting:
		case w.readyAt <= now:
			w.phase = ready
		default:
			f.nextReady = min(f.nextReady, w.readyAt)
		}
	}
}

// take claims a place in the least loaded worker, the lowest in a tie. It returns nil if none has room.
func (f *fleet) take(concurrency int) (best *worker) {
	least := concurrency
	for _, w := range f.slots {
		if w.phase == ready && w.held < least {
			if best, least = w, w.held; least == 0 {
				break
			}
		}
	}
	if best != nil {
		best.held++
	}
	return best
}

func (f *fleet) release(w *worker, now time.Duration) {
	if w.held--; w.held == 0 && w.phase == draining {
		f.account(now)
		w.phase = absent
	}
}
