//go:build bench

package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	lateAfter = 500 * time.Millisecond
	// giveUpAfter outlasts the default queue.timeout, so that the server decides a request's fate.
	giveUpAfter = 35 * time.Second
	// One seed gives every server the same arrivals.
	arrivalSeed = 1
)

// A load is a trace to play against a server.
type load struct {
	trace   trace
	address string
	// appFile is the file whose copies are counted.
	appFile string
	start   time.Time
}

// An outcome is what the clients of a load saw, and what it cost.
type outcome struct {
	requests, failed int
	latePct          float64
	p50, p99         time.Duration
	copies           copies
	// slowest is the longest wait among the requests due in each second.
	slowest []time.Duration
}

func (o outcome) String() string {
	return fmt.Sprintf("%d requests, %d failed, %.2f %% late, p50 %d ms, p99 %d ms, copies: mean %.2f, peak %d",
		o.requests, o.failed, o.latePct, o.p50.Milliseconds(), o.p99.Milliseconds(), o.copies.mean, o.copies.peak)
}

// drive plays the load in an open loop: a request leaves when it is due, whatever
// became of the earlier ones, and its latency counts from then. A slow server thus
// cannot thin its own load, nor a slow driver hide a delay.
func (l load) drive(ctx context.Context) outcome {
	var (
		client    = &http.Client{Timeout: giveUpAfter, Transport: &http.Transport{DisableKeepAlives: true}}
		schedule  = l.trace.schedule(arrivalSeed)
		latencies = make([]time.Duration, len(schedule))
		answered  = make([]bool, len(schedule))
		result    = outcome{requests: len(schedule)}
		running   sync.WaitGroup
	)
	running.Go(func() { result.copies = sampleCopies(ctx, l.appFile, l.start, l.trace.length) })
	for i, offset := range schedule {
		due := l.start.Add(offset)
		if !sleepUntil(ctx, due) {
			break
		}
		running.Go(func() {
			answered[i] = post(ctx, client, l.address)
			latencies[i] = time.Since(due)
		})
	}
	running.Wait()

	late := 0
	result.slowest = make([]time.Duration, (l.trace.length+time.Second-1)/time.Second)
	for i, ok := range answered {
		second := &result.slowest[schedule[i]/time.Second]
		*second = max(*second, latencies[i])
		if !ok {
			result.failed++
		}
		if !ok || latencies[i] > lateAfter {
			late++
		}
	}
	slices.Sort(latencies)
	result.latePct = 100 * float64(late) / float64(len(schedule))
	result.p50, result.p99 = latencies[(len(schedule)-1)/2], latencies[(len(schedule)*99-1)/100]
	return result
}

// post reports whether a whole answer with status 200 came. It is a POST so that nothing retries it.
func post(ctx context.Context, client *http.Client, address string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/", strings.NewReader("ping"))
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}

func sleepUntil(ctx context.Context, moment time.Time) bool {
	select {
	case <-time.After(time.Until(moment)):
		return true
	case <-ctx.Done():
		return false
	}
}
