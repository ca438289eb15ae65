package demo

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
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
	l.setClients(1)
	<-third
	l.stop()
	if l.sent != int(served.Load()) || l.failed != 2 {
		t.Errorf("sent %d, failed %d; want %d and 2", l.sent, l.failed, served.Load())
	}
	if err := (&show{load: l}).verdict(); err == nil || !strings.Contains(err.Error(), "2 requests failed; the first: the answer was 503") {
		t.Errorf("verdict = %v", err)
	}
}

func TestVerdictNeedsScalingBothWays(t *testing.T) {
	for _, c := range []struct {
		peak, ready int
		pass        bool
	}{{1, 1, false}, {3, 3, false}, {3, 1, true}} {
		s := show{load: &load{}, narrator: narrator{peak: c.peak, app: admin.App{Ready: c.ready}}}
		if err := s.verdict(); (err == nil) != c.pass {
			t.Errorf("peak %d, then %d: verdict %v", c.peak, c.ready, err)
		}
	}
}
