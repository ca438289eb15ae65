//go:build bench

package bench

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestHarnessReadsAndCutsTraces(t *testing.T) {
	tr, err := readTrace(strings.NewReader("\ufeffSeconds, Requests\r\n100,9\r\n\r\n102,1\r\n104,1\r\n,\r\n108,4\r\n110,9\r\n"))
	if err == nil {
		tr, err = tr.cut(2*time.Second, 8*time.Second, 0.5)
	}
	if want := "seconds,requests\n0,1\n2,0\n6,2\n"; err != nil || tr.csv() != want || tr.length != 8*time.Second {
		t.Errorf("got %q over %s, %v; want %q over 8s", tr.csv(), tr.length, err, want)
	}
	for text, want := range map[string]string{"0,1\n1,x\n": "line 2", "1,1\n0,1\n": "sort", "0,1\nNaN,1\n": "line 2", "": "two rows"} {
		if _, err := readTrace(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want an error with %q", text, err, want)
		}
	}
}

// The server answers nobody until all have arrived, which a closed loop would never do.
func TestHarnessDrivesAnOpenLoop(t *testing.T) {
	const requests = 20
	var arrived atomic.Int32
	all := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if arrived.Add(1) == requests {
			close(all)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		<-all
	}))
	defer server.Close()
	tr := trace{buckets: []bucket{{0, requests}}, width: time.Millisecond, length: time.Millisecond}
	got := summarise(drive(t.Context(), server.Listener.Addr().String(), tr, time.Now().Add(-time.Second)))
	if got.Requests != requests || got.Failed != 1 || got.LatePct != 100 {
		t.Errorf("got %s; want %d requests, 1 failed, and all late because they were due a second ago", got, requests)
	}
}

func TestHarnessTakesMediansButHidesNoFailure(t *testing.T) {
	got := overall([]outcome{{LatePct: 9, P99Ms: 1, Failed: 2}, {LatePct: 1, P99Ms: 2}, {LatePct: 3, P99Ms: 7}})
	if got.LatePct != 3 || got.P99Ms != 2 || got.Failed != 2 {
		t.Errorf("got %s; want 3 %% late, a p99 of 2 ms and 2 failed", got)
	}
}
