package demo

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/policy"
)

func TestConfigIsValidAtEverySpeed(t *testing.T) {
	for speed := 1; speed <= MaxSpeed; speed++ {
		s := site{dir: t.TempDir(), admin: "127.0.0.1:1", listen: "127.0.0.1:2", window: windowAt(speed)}
		const worker = `/opt/my "apps": #1/scalwsctl`
		if err := s.writeConfig(worker); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.LoadOffline(s.path("scalws.yaml"))
		if err != nil {
			t.Fatalf("speed %d: %v", speed, err)
		}
		if got := cfg.Apps()[0].Runtime.Command[0]; got != worker {
			t.Errorf("program = %q, want %q", got, worker)
		}
	}
}

func TestLoadCountsEveryKindOfFailure(t *testing.T) {
	var served atomic.Int64
	third := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		switch served.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		case 3:
			close(third)
		}
	}))
	defer server.Close()
	l := newLoad(server.Listener.Addr().String())
	l.setRate(busyRate)
	<-third
	l.stop()
	if l.sent != int(served.Load()) || l.failed != 2 {
		t.Errorf("sent %d, failed %d; want %d and 2", l.sent, l.failed, served.Load())
	}
	if err := (&show{load: l}).verdict(); err == nil || !strings.Contains(err.Error(), "2 requests failed; the first: the answer was 503") {
		t.Errorf("verdict = %v", err)
	}
}

// A slow host can only lengthen the time, so it cannot fail this test.
func TestWorkerServesOneRequestAtATime(t *testing.T) {
	const requests = 3
	var w worker
	var serving sync.WaitGroup
	began := time.Now()
	for range requests {
		serving.Go(func() { w.ServeHTTP(httptest.NewRecorder(), nil) })
	}
	serving.Wait()
	if took := time.Since(began); took < requests*serviceTime {
		t.Errorf("%d requests at once took %s, want at least %s each", requests, took, serviceTime)
	}
}

func TestVerdictNeedsScalingBothWaysAndAGain(t *testing.T) {
	for _, c := range []struct {
		peak, ready int
		p95Ms       float64
		pass        bool
	}{{1, 1, 100, false}, {3, 3, 100, false}, {3, 1, 600, false}, {3, 1, 0, false}, {3, 1, 100, true}} {
		s := show{load: &load{}, narrator: narrator{peak: c.peak, app: admin.App{Ready: c.ready}}}
		s.crowded, s.grown = policy.Snapshot{P95Ms: 600}, policy.Snapshot{P95Ms: c.p95Ms}
		if err := s.verdict(); (err == nil) != c.pass {
			t.Errorf("peak %d, then %d, p95 from 600 to %g ms: verdict %v", c.peak, c.ready, c.p95Ms, err)
		}
	}
}
