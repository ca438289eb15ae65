package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/policy"
)

// A backend answers in callMs, to so many calls at a time.
type backend struct {
	callMs   float64
	parallel int
}

// closedLoop is clients that each wait for their answer, on workers that boot at once.
type closedLoop struct {
	cfg     policy.Config
	clients int
	state   policy.State
	now     time.Duration
	target  int
	owed    float64
	// services lags as the median of real snapshots does.
	services []float64
	last     policy.Snapshot
	log      []string
}

func newClosedLoop(clients, perWorker, maxConcurrency int, first backend) *closedLoop {
	cfg := defaults()
	cfg.Policy, cfg.Rules = policy.DefaultDemand(), policy.DefaultDemand().DefaultRules()
	cfg.Max, cfg.TargetConcurrency, cfg.MaxConcurrency = 16, perWorker, maxConcurrency
	return &closedLoop{cfg: cfg, clients: clients, target: 1, services: slices.Repeat([]float64{first.callMs}, 20)}
}

func (l *closedLoop) run(t *testing.T, length time.Duration, b backend) {
	for end := l.now + length; l.now < end; l.now += 100 * time.Millisecond {
		inService := l.clients
		if l.cfg.MaxConcurrency > 0 {
			inService = min(l.clients, l.target*l.cfg.MaxConcurrency)
		}
		rate := float64(min(inService, b.parallel)) * 1000 / b.callMs
		l.services = append(l.services[1:], float64(inService)*1000/rate)
		l.owed += rate / 10
		served := int(l.owed)
		l.owed -= float64(served)
		l.last = policy.Snapshot{
			Time: start.Add(l.now), Extra: true, Rate: rate, Served: &served, ServiceMs: l.services[0],
			InFlight: float64(l.clients), Queued: float64(l.clients - inService), Ready: l.target, Target: l.target,
		}
		var decisions []policy.Decision
		l.state, decisions = policy.Decide(l.cfg, throughJSON(t, l.state), l.last)
		for _, d := range decisions {
			if d.Changes() {
				l.target = d.New
			}
			l.log = append(l.log, fmt.Sprint(l.now, " ", d.Event, " ", d.Rule, " ", d.New, ": ", d.Reason))
		}
	}
}

func (l *closedLoop) count(text string) int { return strings.Count(strings.Join(l.log, "\n"), text) }

func (l *closedLoop) expect(t *testing.T, least, most, advisories int) {
	t.Helper()
	if l.target < least || l.target > most || l.count("advisory bottleneck") != advisories {
		t.Fatalf("at %v the target is %d, want %d to %d with %d advisories, after:\n%s", l.now, l.target, least, most, advisories, strings.Join(l.log, "\n"))
	}
}

func TestGrowthBehindASerialBackendIsGivenBackAndTriedAgain(t *testing.T) {
	serial, parallel := backend{50, 1}, backend{50, 100}
	for name, l := range map[string]*closedLoop{"capped": newClosedLoop(20, 1, 1, serial), "uncapped": newClosedLoop(20, 4, 0, serial)} {
		t.Run(name, func(t *testing.T) {
			l.run(t, 40*time.Second, serial)
			l.expect(t, 1, 1, 1)
			if why := strings.Join(policy.Explain(l.cfg, l.state, l.last), " "); !strings.Contains(why, "Growth is tried again in") {
				t.Errorf("Explain says: %s", why)
			}
			l.run(t, 90*time.Second, serial)
			l.expect(t, 1, 1, 2)
			if l.count("tried again in 2m") != 1 {
				t.Errorf("the second wait is not twice the first:\n%s", strings.Join(l.log, "\n"))
			}
			l.run(t, 3*time.Minute, parallel)
			l.expect(t, 6, 16, 2)
		})
	}
}

func TestGrowthIsGivenBackToWhatTheBackendTakes(t *testing.T) {
	four := backend{50, 4}
	l := newClosedLoop(40, 1, 1, four)
	l.run(t, 45*time.Second, four)
	l.expect(t, 4, 6, 1)
}

func TestASlowerBackendGetsItsWorkersWheneverItSlows(t *testing.T) {
	for _, at := range []time.Duration{100 * time.Millisecond, time.Second, 3 * time.Second, 20 * time.Second} {
		l := newClosedLoop(12, 1, 1, backend{50, 100})
		l.run(t, at, backend{50, 100})
		l.run(t, 30*time.Second, backend{400, 100})
		l.expect(t, 12, 16, 0)
	}
}

func TestALimitEndsWhenTheBackendChanges(t *testing.T) {
	l := newClosedLoop(12, 1, 1, backend{50, 1})
	l.run(t, 40*time.Second, backend{50, 1})
	l.expect(t, 1, 1, 1)
	l.run(t, 10*time.Second, backend{400, 100})
	l.expect(t, 12, 16, 1)
}
