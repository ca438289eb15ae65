//go:build soak

package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

// A visit acquires a session, sends it a request, and releases it.
type visit struct {
	span
	// agentErr is the admin API's failure, and sessionErr that of a session which was acquired.
	agentErr, sessionErr error
}

// startVisits has more identities than the pool keeps, so that sessions are started, suspended, resumed and stopped.
func (s *soak) startVisits() (stop func() []visit) {
	ctx, cancel := context.WithCancel(s.t.Context())
	pool, luck, done := s.Pool(sessions), rand.New(rand.NewPCG(s.random.Uint64(), 0)), make(chan []visit, 1)
	go func() {
		var visits []visit
		last := map[string]testbed.Counter{}
		for pace := time.Tick(150 * time.Millisecond); ctx.Err() == nil; <-pace {
			identity, from := fmt.Sprint("user", luck.IntN(6)), time.Now()
			// The time limit ends a hold whose release finds no agent.
			session, agentErr := pool.TryAcquire(s.t.Context(), admin.Claim{Identity: identity, TTL: 10 * time.Second, Wait: s.Patience})
			var sessionErr error
			if agentErr == nil {
				last[identity], sessionErr = s.countOn(session, last[identity])
				agentErr = pool.Client.Release(s.t.Context(), sessions, identity)
			}
			visits = append(visits, visit{span{from, time.Now()}, agentErr, sessionErr})
		}
		done <- visits
	}()
	return func() []visit { cancel(); return <-done }
}

// countOn expects a held session to be thawed, and to remember its last count unless it is a new process.
func (s *soak) countOn(session admin.Session, last testbed.Counter) (now testbed.Counter, err error) {
	if frozen, err := testbed.Frozen(session); frozen || err != nil {
		return now, errors.Join(fmt.Errorf("%s is held, but frozen or gone", session.Unit), err)
	}
	client := s.Client()
	client.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", session.Endpoint)
	}}
	response, err := client.Get("http://session/")
	if err != nil {
		return now, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&now); err != nil {
		return now, err
	}
	if now.Identity != session.Identity || now.PID != session.PID || now.PID == last.PID && now.Count != last.Count+1 {
		return now, fmt.Errorf("%+v answered %+v, after %+v", session, now, last)
	}
	return now, nil
}

func (s *soak) accountVisits(visits []visit) {
	s.tally.visits += len(visits)
	for _, v := range visits {
		if v.agentErr != nil && slices.ContainsFunc(s.outages, v.overlaps) {
			s.tally.visitsWithoutAgent++
			v.agentErr = nil
		}
		if err := errors.Join(v.agentErr, v.sessionErr); err != nil {
			s.t.Errorf("the visit at %s, for %v: %v", v.from.Format("15:04:05.000"), v.until.Sub(v.from), err)
		}
	}
}

// killSuspendedSession has an identity of its own, so that no visit meets it.
func (s *soak) killSuspendedSession() {
	pool := s.Pool(sessions)
	acquire := func() admin.Session {
		session, err := pool.TryAcquire(s.t.Context(), admin.Claim{Identity: "doomed", Wait: s.Patience})
		s.Must(err)
		return session
	}
	doomed := acquire()
	pool.Release(doomed.Identity)
	s.WaitFor("the session is frozen", func() bool { frozen, err := testbed.Frozen(doomed); return frozen || err != nil })
	s.signal(syscall.SIGKILL)(admin.Slot{PID: doomed.PID})
	s.WaitFor("the session is forgotten", func() bool {
		return !slices.ContainsFunc(pool.Sessions(), func(other admin.Session) bool { return other.PID == doomed.PID })
	})
	_, err := s.countOn(acquire(), testbed.Counter{})
	s.Must(err)
	pool.End(doomed.Identity)
}
