package proxy

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/scalws/scalws/agent/internal/wire"
)

const (
	eagerProbing  = 3 * time.Second
	firstProbeGap = 10 * time.Millisecond
	lastProbeGap  = 250 * time.Millisecond
	maxProbeTime  = 5 * time.Second
	// bootProbeTime is long because gunicorn listens before it has loaded the app.
	bootProbeTime = time.Minute
	hungAfter     = 3
)

func (b *balancer) checkAfter(s *slot, delay time.Duration) {
	if s.dozesFor = 0; s.timer == nil {
		s.timer = time.AfterFunc(delay, func() { b.check(s) })
		return
	}
	s.timer.Reset(delay)
}

// check looks at lastAnswer only when the timer fires, so requests never touch the timer.
func (b *balancer) check(s *slot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !s.watched() || s.cancelProbe != nil {
		return
	}
	now := b.meter.advance()
	s.closeIdle(now - maxIdleTime)
	switch quiet := now - s.lastAnswer; {
	case s.health != wire.Healthy:
		b.probeSoon(s, now)
	case s.idleAndSound() && len(s.idle) == 0:
		s.dozesFor = b.silence
	case s.idleAndSound():
		b.checkAfter(s, maxIdleTime)
	case quiet < b.silence:
		b.checkAfter(s, b.silence-quiet)
	case s.hasRoom():
		b.probeSoon(s, now)
	default:
		// What fills the worker will be answered, or time out and bring a probe.
		b.checkAfter(s, b.silence)
	}
}

// idleAndSound slots are sent nothing. With no ready_path there is nothing to ask, and the next request will show whether they work.
func (s *slot) idleAndSound() bool {
	return s.spec.ReadyPath == "" && s.held == s.streams && s.abandonedAt <= s.lastAnswer && !s.probeDue
}

func (b *balancer) probeSoon(s *slot, now time.Duration) {
	s.probeDue = true
	b.startDueProbe(s, now)
}

func (b *balancer) startDueProbe(s *slot, now time.Duration) {
	if !s.probeDue || s.cancelProbe != nil || !s.hasRoom() {
		return
	}
	// A worker that serves one connection at a time would never get to the probe's.
	s.closeIdle(now)
	p := probe{spec: s.spec, booted: s.booted, timeout: bootProbeTime}
	if s.booted {
		p.timeout = b.probeTime(s)
	}
	p.follow = routeOf(b.settings(), s.spec.Route).Follow
	ctx, cancel := context.WithCancel(context.Background())
	s.probeDue, s.cancelProbe = false, cancel
	b.probes.Go(func() {
		defer cancel()
		res, f := p.run(ctx) //nolint:bodyclose // run has closed it
		b.probed(ctx, s, res, f, now)
	})
}

// probeTime allows for an app whose every answer is slow.
func (b *balancer) probeTime(s *slot) time.Duration {
	return min(b.settings().ResponseTimeout, max(maxProbeTime, 2*s.answerTook))
}

func (b *balancer) probed(ctx context.Context, s *slot, res *http.Response, f *failure, began time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.cancelProbe = nil
	if !s.watched() {
		return
	}
	now := b.meter.advance()
	if ctx.Err() == nil {
		if f == nil && !s.booted {
			s.noteBoot(res)
		}
		b.judge(s, f, began, now)
	}
	if s.health == wire.Healthy {
		b.checkAfter(s, b.silence)
		b.startDueProbe(s, now)
	} else {
		s.probeDue = false
		b.checkAfter(s, probeGap(now-s.downSince))
	}
	b.dispatch(now)
}

func (s *slot) noteBoot(res *http.Response) {
	s.bootStatus, s.concurrency = res.StatusCode, nil
	if n, err := strconv.Atoi(res.Header.Get(wire.ConcurrencyHeader)); err == nil && n >= 0 && n <= wire.MaxConcurrency {
		s.concurrency = &n
	}
}

func (b *balancer) judge(s *slot, f *failure, began, now time.Duration) {
	if f == nil {
		s.booted, s.wasHealthy, s.timeouts, s.lastAnswer, s.answerTook = true, true, 0, now, now-began
		b.setHealth(s, wire.Healthy, "", now)
		return
	}
	if s.timeouts == 0 {
		s.firstTimeout = began
	}
	if f.kind == timedOut {
		s.timeouts++
	} else {
		s.timeouts = 0
	}
	if f.kind == refused {
		s.booted = false
	}
	health := wire.Unready
	if b.hung(s, now) {
		health = wire.Hung
	}
	before := s.detail
	// What a worker answers may be why its start fails, before the agent next asks.
	if b.setHealth(s, health, f.Error(), now); f.kind == garbled && s.detail != before {
		b.notify()
	}
}

func (b *balancer) hung(s *slot, now time.Duration) bool {
	// A full backlog fails a probe at once, so the count alone says nothing of how long the worker was silent.
	silent := s.timeouts >= hungAfter && now-max(s.firstTimeout, s.lastAnswer) >= hungAfter*b.probeTime(s)
	// A request that is still within response_timeout may be all that blocks the worker, even if its client has left.
	busy := s.awaiting > 0 || s.abandonedAt > s.lastAnswer && now-s.abandonedAt < b.settings().ResponseTimeout
	return s.wasHealthy && silent && !busy
}

// noteAbandoned records that the worker may still be busy with a request whose client has left.
func (s *slot) noteAbandoned(now time.Duration) {
	if s.abandonedAt <= s.lastAnswer {
		s.abandonedAt = now
	}
}

func (b *balancer) setHealth(s *slot, health wire.Health, detail string, now time.Duration) {
	s.detail = wire.Printable(detail, wire.MaxDetail)
	if s.health == health {
		return
	}
	if s.health == wire.Healthy {
		s.downSince = now
	}
	s.health = health
	b.notify()
	if health != wire.Healthy {
		// Not under the lock, which every request needs: the journal may be slow.
		line := "slot " + s.spec.Name + " is " + string(health) + ": " + s.detail
		go b.log.Print(line)
	}
}

// probeGap is short while a worker is likely to be booting, since requests may be waiting for it.
func probeGap(down time.Duration) time.Duration {
	return min(firstProbeGap+max(down-eagerProbing, 0)/30, lastProbeGap)
}
