//go:build bench

package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

// A standing is one server's outcome over all its runs.
type standing struct {
	server string
	outcome
}

// A comparison has a standing for each server that ran.
type comparison []standing

// compare plays one load against each server in turn. It goes round by round,
// so that a slow spell of the host does not fall on one server alone.
func compare(t *testing.T, w workload, tr trace, servers []server) (c comparison) {
	servers = chosenServers(t, servers)
	testbed.Need(t, w.needs())
	for _, s := range servers {
		testbed.Need(t, s.needs())
	}
	runs := make([][]outcome, len(servers))
	for round := range runCount(t) {
		for i, s := range servers {
			if o, ok := runAlone(t, fmt.Sprintf("%s.%d", s, round+1), func(t *testing.T, b *testbed.Bed) outcome {
				m := s.start(t, b, w)
				o := play(t.Context(), m, tr, time.Now())
				if o.PeakWorkers == 0 || o.MeanMiB == 0 {
					t.Fatalf("the workers or the memory of %s went uncounted: %s", s, o)
				}
				return o
			}); ok {
				runs[i] = append(runs[i], o)
			}
		}
	}
	for i, s := range servers {
		if len(runs[i]) > 0 {
			c = append(c, standing{s.String(), overall(runs[i])})
			t.Logf("median of %d, failures summed: %-15s %s", len(runs[i]), s, c[len(c)-1].outcome)
		}
	}
	if len(c) == 0 {
		t.SkipNow()
	}
	logHostLoad(t)
	return c
}

// chosenServers are those that BENCH_SERVERS names, or all.
func chosenServers(t *testing.T, servers []server) []server {
	names := strings.Fields(strings.ReplaceAll(os.Getenv("BENCH_SERVERS"), ",", " "))
	if len(names) == 0 {
		return servers
	}
	chosen := slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return !slices.Contains(names, s.String()) })
	if len(chosen) == 0 {
		t.Skipf("BENCH_SERVERS names none of %v", servers)
	}
	return chosen
}

// judge calls check with the outcomes of these servers, in order, or says that one did not run.
func (c comparison) judge(t *testing.T, what string, check func(of []outcome), servers ...server) {
	t.Helper()
	var of []outcome
	for _, s := range servers {
		i := slices.IndexFunc(c, func(ran standing) bool { return ran.server == s.String() })
		if i < 0 {
			t.Logf("unjudged: %s, since %s did not run", what, s)
			return
		}
		of = append(of, c[i].outcome)
	}
	check(of)
}
