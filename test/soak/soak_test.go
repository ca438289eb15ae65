//go:build soak

// Package soak mixes faults at random under steady load, accounts for every request,
// and bounds what scalwsd and the proxies hold.
package soak

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// roundLength is how long the load runs before its requests are judged and forgotten.
const roundLength = 5 * time.Second

type soak struct {
	*testbed.Bed
	t      *testing.T
	random *rand.Rand
	agent  *testbed.Agent
	queue  *testbed.Queue

	// The run goes on until it has lasted for length and sent so many requests.
	began    time.Time
	length   time.Duration
	requests int

	// release and guest are what varies in the configuration.
	release int
	guest   bool

	// deaths and outages are those of the present round.
	deaths  []death
	outages []span

	faults     map[string]int
	tally      tally
	footprints map[string]*series
}

func TestSoak(t *testing.T) {
	seed, seedErr := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), "1"), 10, 64)
	length, lengthErr := time.ParseDuration(cmp.Or(os.Getenv("SOAK_TIME"), "8m"))
	if seedErr != nil || lengthErr != nil {
		t.Fatal("SOAK_SEED is a whole number and SOAK_TIME a duration, such as 10m")
	}
	_, err := config.FindFPM("/", "", nil)
	testbed.Need(t, err)
	testbed.Run(t, func(b *testbed.Bed) {
		s := &soak{
			Bed: b, t: t, random: rand.New(rand.NewPCG(seed, 0)), length: length,
			faults: map[string]int{}, tally: tally{sent: map[string]int{}}, footprints: map[string]*series{},
		}
		if os.Getenv("SOAK_TIME") == "" {
			s.requests = 1_000_000
		}
		b.InstallApp("php", "wiki")
		b.InstallApp("forked", "forked")
		b.InstallApp("session", "session")
		b.InstallApp("queue", "app")
		s.queue = b.NewQueue()
		s.agent = b.Serve(s.config())
		s.settle()
		neighbours := b.PIDs(blog)
		defer func() {
			t.Logf("seed %d, %v: %v", seed, time.Since(s.began).Round(time.Second), s.faults)
			t.Log(s.tally)
		}()

		// A process that is killed every minute can hide a leak, so the last two thirds spare scalwsd and the proxies.
		s.began = time.Now()
		s.runUntil(1.0/3, slices.Concat(faults, faultsOfScalws))
		s.markSpared()
		s.runUntil(1, faults)

		s.judgeFootprints()
		s.accountJobs()
		if now := b.PIDs(blog); !slices.Equal(now, neighbours) {
			t.Errorf("the other tenant's workers are %v, want still %v", now, neighbours)
		}
		s.checkDownLeavesNothing()
	})
}

// runUntil runs rounds until this share of the run is done. It deals the faults
// like cards, so that each comes once before any comes again.
func (s *soak) runUntil(share float64, choices []fault) {
	var deck []fault
	for time.Since(s.began).Seconds() < share*s.length.Seconds() || float64(s.tally.total()) < share*float64(s.requests) {
		s.round(func() fault {
			if len(deck) == 0 {
				deck = slices.Clone(choices)
				s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			f := deck[0]
			deck = deck[1:]
			return f
		})
	}
}

func (s *soak) round(next func() fault) {
	s.deaths, s.outages = nil, nil
	var loads []*testbed.Load
	for _, f := range flows {
		loads = append(loads, s.StartLoad(f.Traffic))
	}
	stopVisits := s.startVisits()
	var names []string
	for end := time.Now().Add(roundLength); time.Now().Before(end); {
		loads[0].WaitMore(50 + s.random.IntN(200))
		s.addJobs()
		f := next()
		s.faults[f.name]++
		names = append(names, time.Now().Format("15:04:05.000 ")+f.name)
		f.inflict(s)
		s.settle()
	}
	s.accountVisits(stopVisits())
	s.account(s.StopLoads(loads...))
	s.measureFootprints()
	// The bed shows the end of each log, which is of use only if the run ends here.
	if s.t.Failed() {
		s.t.Fatalf("the faults of this round were %q", names)
	}
}

func (s *soak) checkDownLeavesNothing() {
	s.Ctl("down")
	if left := append(s.ActiveUnits("scalws*"), s.FilesNamed("scalws-*")...); len(left) > 0 {
		s.t.Errorf("down left %q", left)
	}
}
