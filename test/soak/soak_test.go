//go:build soak

// Package soak mixes faults at random under steady load, and accounts for every request.
package soak

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestSoak(t *testing.T) {
	seed, seedErr := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), "1"), 10, 64)
	length, lengthErr := time.ParseDuration(cmp.Or(os.Getenv("SOAK_TIME"), "10m"))
	if seedErr != nil || lengthErr != nil {
		t.Fatal("SOAK_SEED is a whole number and SOAK_TIME a duration, such as 10m")
	}
	testbed.Run(t, func(b *testbed.Bed) {
		s := &soak{Bed: b, t: t, random: rand.New(rand.NewPCG(seed, 0)), counts: map[string]int{}}
		s.agent = b.Serve(s.config())
		b.WaitReady(app, 2)
		load := b.StartLoad(testbed.Traffic{Address: address, Clients: 8, Delay: 5 * time.Millisecond, SlowPost: 200 * time.Millisecond})
		load.WaitMore(500)
		s.logFootprint("start")

		// A process that is killed every minute can hide a leak, so the second half spares both.
		s.mix(load, slices.Concat(faults, faultsOfScalws), length/2)
		s.logFootprint("halfway")
		s.mix(load, faults, length/2)
		s.logFootprint("end")

		t.Logf("seed %d, %v: %v", seed, length, s.counts)
		s.account(load.Stop())
	})
}

func (s *soak) mix(load *testbed.Load, choices []fault, length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		f := choices[s.random.IntN(len(choices))]
		s.counts[f.name]++
		f.inflict(s)
		s.settle()
		load.WaitMore(50 + s.random.IntN(200))
	}
}

// settle expects systemd to run exactly the slots that the agent wants.
func (s *soak) settle() {
	s.Eventually(func() error {
		status, running := s.App(app), s.ActiveUnits("scalws-acme-shop-*@*.service")
		if status.Ready != status.Target || len(status.Slots) != status.Target || len(running) != status.Target {
			return fmt.Errorf("target %d, slots %+v, systemd runs %q", status.Target, status.Slots, running)
		}
		return nil
	})
}

// account allows a request to suffer only from a process that died under it.
func (s *soak) account(report testbed.Report) {
	deliveries := s.Deliveries()
	victim := func(e testbed.Exchange) *death {
		for _, d := range s.deaths {
			reached := len(deliveries[e.ID]) == 0 || deliveries[e.ID][0].PID == d.pid
			if e.Start.Before(d.until) && e.End.After(d.from) && (d.proxy || reached) {
				return &d
			}
		}
		return nil
	}
	var withProxy, withWorker, lost int
	for _, e := range report.Failed {
		switch d := victim(e); {
		case d != nil && d.proxy:
			withProxy++
		case d != nil && (e.Method == http.MethodPost || d.hung):
			withWorker++
		default:
			lost++
			s.t.Errorf("lost: %s", e)
		}
	}
	for _, e := range report.Doubled {
		if e.Method == http.MethodPost || victim(e) == nil {
			s.t.Errorf("delivered twice: %s", e)
		}
	}
	s.t.Logf("%d requests: %d open in a killed proxy, %d in a killed or hung worker, %d lost otherwise; %d GETs were sent again",
		len(report.All), withProxy, withWorker, lost, len(report.Doubled))
}

var resident = regexp.MustCompile(`VmRSS:\s+(\d+) kB`)

func (s *soak) logFootprint(when string) {
	footprint := func(pid int) string {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		s.Must(err)
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		s.Must(err)
		return fmt.Sprintf("%s KiB, %d descriptors", resident.FindSubmatch(status)[1], len(descriptors))
	}
	s.t.Logf("%s: scalwsd %s; proxy %s", when, footprint(s.agent.PID()), footprint(s.proxyPID()))
}
