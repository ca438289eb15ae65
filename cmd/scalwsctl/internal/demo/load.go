package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const requestTimeout = 10 * time.Second

// load is a number of clients that each send one request at a time, and at
// most one per service time even when they fail at once.
type load struct {
	url     string
	http    *http.Client
	clients []context.CancelFunc
	running sync.WaitGroup

	mu           sync.Mutex
	sent, failed int
	firstFailure error
}

func newLoad(address string) *load {
	return &load{
		url:  "http://" + address + "/",
		http: &http.Client{Timeout: requestTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: busyClients}},
	}
}

func (l *load) setClients(n int) {
	for len(l.clients) < n {
		ctx, cancel := context.WithCancel(context.Background())
		l.clients = append(l.clients, cancel)
		l.running.Go(func() { l.client(ctx.Done()) })
	}
	for _, cancel := range l.clients[n:] {
		cancel()
	}
	l.clients = l.clients[:n]
}

// stop waits for the requests in flight. The counts are final afterwards.
func (l *load) stop() {
	l.setClients(0)
	l.running.Wait()
	l.http.CloseIdleConnections()
}

func (l *load) client(done <-chan struct{}) {
	pace := time.NewTicker(serviceTime)
	defer pace.Stop()
	for {
		l.count(l.request())
		select {
		case <-done:
			return
		case <-pace.C:
		}
	}
}

// request uses POST, because net/http would retry a dropped GET and hide it.
func (l *load) request() error {
	response, err := l.http.Post(l.url, "text/plain", nil)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the answer was %s", response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func (l *load) count(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent++
	if err != nil {
		if l.failed++; l.failed == 1 {
			l.firstFailure = err
		}
	}
}
