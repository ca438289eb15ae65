package proxy

import (
	"container/list"
	"context"
	"errors"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scalws/scalws/agent/internal/wire"
)

var (
	errQueueFull    = errors.New("the queue is full")
	errQueueTimeout = errors.New("no worker had room within queue.timeout")
)

// A balancer owns the slots, the queue and the telemetry. One lock covers all
// three, which makes a report a true picture of one moment.
type balancer struct {
	silence time.Duration
	log     *log.Logger
	plan    atomic.Pointer[wire.Plan]
	// changed asks for an unprompted report.
	changed chan struct{}
	// replanned says that a new plan is in force.
	replanned chan struct{}
	probes    sync.WaitGroup

	mu      sync.Mutex
	meter   meter
	slots   []*slot
	lanes   map[string]*lane
	clients clientTable
	active  map[string]*int
}

func newBalancer(silence time.Duration, log *log.Logger) *balancer {
	b := &balancer{silence: silence, log: log, active: map[string]*int{}, lanes: map[string]*lane{}}
	b.changed, b.replanned = make(chan struct{}, 1), make(chan struct{}, 1)
	b.meter.start = time.Now()
	b.plan.Store(&noPlan)
	return b
}

// A ticket is one request's standing with the balancer, from arrive to depart.
type ticket struct {
	path string
	wish wish

	arrived time.Duration
	lane    *lane
	// last is the slot that failed the request, if one has.
	last    *slot
	place   *list.Element
	granted chan struct{}
	lease
}

// A lease is a place in a worker.
type lease struct {
	slot  *slot
	spec  *wire.Slot
	since time.Duration
	// conn is an idle connection that the holder must use or close. It may leave one in turn.
	conn     socket
	answered bool
	stream   bool
	// awaited is whether the lease counts in its slot's awaiting.
	awaited bool
}

func (l *lease) setAwaited(awaited bool) {
	if awaited && !l.awaited {
		l.slot.awaiting++
	} else if !awaited && l.awaited {
		l.slot.awaiting--
	}
	l.awaited = awaited
}

func (l *lease) capped() bool { return l.spec.MaxConcurrency > 0 }

// arrive counts a request, and gives it a lease or a place in the queue. If
// queued is true, call wait. Call depart in any case.
func (b *balancer) arrive(t *ticket) (queued bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t.arrived = b.meter.advance()
	if b.settings().Nudge && (b.meter.counters.Requests == 0 || t.arrived-b.meter.lastArrival > wire.Lull) {
		b.notify()
	}
	b.meter.lastArrival = t.arrived
	b.countRequest()
	b.meter.inFlight++
	t.lane = b.laneFor(t)
	if s := b.pick(t, t.arrived); s != nil {
		t.grant(s, t.arrived)
		return false, nil
	}
	if b.meter.queued >= b.settings().QueueSize {
		b.meter.counters.Rejected++
		return false, errQueueFull
	}
	b.enqueued(t, t.lane.queue.PushBack(t))
	return true, nil
}

func (b *balancer) countRequest() {
	if b.meter.counters.Requests++; b.meter.quiet {
		b.meter.quiet = false
		b.notify()
	}
}

// rejoin is arrive for a request that a worker failed. It keeps its turn, even in a full queue.
func (b *balancer) rejoin(t *ticket) (queued bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.meter.advance()
	t.lane = b.laneFor(t)
	if s := b.pick(t, now); s != nil {
		t.grant(s, now)
		return false
	}
	later := t.lane.queue.Front()
	for later != nil && later.Value.(*ticket).arrived <= t.arrived {
		later = later.Next()
	}
	if later == nil {
		b.enqueued(t, t.lane.queue.PushBack(t))
	} else {
		b.enqueued(t, t.lane.queue.InsertBefore(t, later))
	}
	return true
}

func (b *balancer) enqueued(t *ticket, place *list.Element) {
	t.place, t.granted = place, make(chan struct{})
	b.meter.queued++
	if len(t.lane.rotation) == 0 && t.lane.queue.Len() == 1 {
		b.notify() // the app may be asleep
	}
}

func (b *balancer) dequeue(t *ticket) {
	t.lane.queue.Remove(t.place)
	t.place = nil
	b.meter.queued--
}

// wait returns nil once t has a lease.
func (b *balancer) wait(ctx context.Context, t *ticket, timeout time.Duration) error {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-t.granted:
		return nil
	case <-ctx.Done():
	case <-timer.C:
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.place == nil {
		return ctx.Err()
	}
	b.meter.advance()
	b.dequeue(t)
	if err := ctx.Err(); err != nil {
		return err
	}
	b.meter.counters.Rejected++
	return errQueueTimeout
}

func (t *ticket) grant(s *slot, now time.Duration) {
	if s.dozesFor > 0 {
		s.timer.Reset(s.dozesFor)
		s.dozesFor = 0
	}
	s.held++
	s.requests++
	*s.active++
	t.lease = lease{slot: s, spec: s.spec, since: now, conn: s.takeIdle()}
	t.setAwaited(true)
}

// answered records response headers: the worker's if t has a lease, else the proxy's own.
func (b *balancer) answered(t *ticket, a answer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.meter.advance()
	b.meter.count(a, now-t.arrived)
	if t.slot == nil {
		return
	}
	t.answered, t.stream = true, a.stream
	t.slot.lastAnswer, t.slot.answerTook = now, now-t.since
	if t.stream {
		t.setAwaited(false)
		t.slot.streams++
		b.meter.streams++
		if !t.capped() {
			b.meter.inFlight--
		}
	}
}

// bodyOverdue records that the worker has sent none of t's body for response_timeout, or that it sends again.
func (b *balancer) bodyOverdue(t *ticket, overdue bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t.setAwaited(!overdue)
}

// fail ends a lease that brought no answer, and acts on what that says of the slot.
func (b *balancer) fail(t *ticket, f *failure) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.meter.advance()
	s := t.slot
	if f.kind == refused && s.health == wire.Healthy {
		b.setHealth(s, wire.Unready, f.Error(), now)
	}
	// The probe takes the freed place, ahead of the queue: the worker may be hung.
	s.probeDue = s.watched() && (s.probeDue || f.kind != abandoned)
	if f.kind == abandoned && f.sent {
		s.noteAbandoned(now)
	}
	t.last = s
	b.release(t, f.sent, now)
}

// depart ends a request. unfinished says that the worker's response did not reach its end.
func (b *balancer) depart(t *ticket, unfinished bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.meter.advance()
	b.meter.lastDeparture = now
	if !t.stream || t.capped() {
		b.meter.inFlight--
	}
	s := t.slot
	switch {
	case s == nil:
		return
	case unfinished:
		// An overdue body has had its time already.
		if t.awaited || t.stream {
			s.noteAbandoned(now)
		}
		// The worker may be stuck in that response, so a probe tries its place before a request does.
		s.probeDue = s.probeDue || t.capped() && s.watched()
	case t.answered && !t.stream:
		s.lastAnswer = now
	}
	b.release(t, t.answered, now)
}

func (b *balancer) release(t *ticket, served bool, now time.Duration) {
	s := t.slot
	s.held--
	*s.active--
	t.setAwaited(false)
	if t.stream {
		s.streams--
		b.meter.streams--
	}
	if served && (!t.stream || t.capped()) {
		b.meter.counters.Served++
		b.meter.counters.ServiceMicros += uint64((now - t.since).Microseconds())
	}
	if t.conn != nil {
		s.keepIdle(t.conn, now)
	}
	if s.dozesFor > 0 && s.watched() {
		b.checkAfter(s, b.silence) // a stream has ended, perhaps because the worker hangs
	}
	t.lease = lease{}
	if *s.active == 0 && !s.watched() {
		b.notify()
	}
	b.startDueProbe(s, now)
	b.dispatch(now)
}

func (b *balancer) notify() { signal(b.changed) }

func signal(pending chan<- struct{}) {
	select {
	case pending <- struct{}{}:
	default:
	}
}
