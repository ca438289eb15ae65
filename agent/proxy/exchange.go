package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/scalws/scalws/agent/internal/docroot"
	"github.com/scalws/scalws/agent/internal/wire"
)

const (
	// maxWorkersPerRequest keeps a request that crashes workers from visiting them all.
	maxWorkersPerRequest = 2
	// retryPause lets a dying worker close its listener too.
	retryPause = 20 * time.Millisecond
)

// An exchange is one request, from its arrival to the end of its response.
// It is the Transport of its own ReverseProxy.
type exchange struct {
	proxy   *Proxy
	plan    *wire.Plan
	w       http.ResponseWriter
	in      *http.Request
	client  *client
	reverse httputil.ReverseProxy
	ticket  ticket
	// patience is what is left of queue.timeout.
	patience time.Duration
	// headerCost is what the request's headers were charged as it arrived.
	headerCost int
	// body is nil for a request that has none.
	body *requestBody
	// script is set for a request to PHP, and with no target for any other whose body is spooled.
	script *script
	route  wire.Route
	// call is the attempt that was answered.
	call *call
	// tried is the last slot that was given the request.
	tried *wire.Slot
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	plan, from := p.balancer.settings(), r.Context().Value(clientKey{}).(*client)
	from.handling.Store(true)
	if plan.HealthPath != "" && r.URL.Path == plan.HealthPath {
		p.answerCheck(w, r, plan)
		return
	}
	p.open.Add(1)
	defer func() { p.ended.Add(1); p.open.Add(-1) }()
	x := &exchange{proxy: p, plan: plan, w: w, in: r, client: from}
	if plan.AccessLog {
		logged := &loggedWriter{ResponseWriter: w, arrived: time.Now()}
		x.w = logged
		defer x.logAccess(logged)
	}
	x.serve()
}

func (x *exchange) serve() {
	p, w, r := x.proxy, x.w, x.in
	x.route = routeOf(x.plan, r.URL.Path)
	if !r.ProtoAtLeast(1, 1) {
		r.Header.Del("Upgrade") // see RFC 9110, section 7.8
	}
	x.patience, x.ticket.path, x.ticket.wish = x.plan.QueueTimeout, r.URL.Path, x.wish()
	if r.ContentLength != 0 {
		x.body = &requestBody{source: r.Body, client: x.client}
		_ = http.NewResponseController(w).EnableFullDuplex()
	}
	if r.ContentLength < 0 {
		x.body.source = chunkedBody{x}
	}
	if !x.admit() {
		return
	}
	if r.Method == http.MethodConnect {
		x.writeError(http.StatusMethodNotAllowed, "CONNECT is not supported")
		return
	}
	defer func() {
		if x.script != nil {
			x.script.body.close()
		}
	}()
	if len(x.plan.Static) > 0 && x.serveStatic() || x.route.Root != "" && !x.preparePHP(x.route) {
		return
	}
	if x.route.NeedsLength && r.ContentLength < 0 && !x.spoolOrRefuse(docroot.Target{}) {
		return
	}
	x.reverse = httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x, ErrorHandler: x.answerError,
		BufferPool: bodyBuffers{}, ErrorLog: p.log,
	}
	queued, err := p.balancer.arrive(&x.ticket)
	// Deferred, because ReverseProxy panics when a response breaks off.
	defer x.finish()
	if queued {
		err = x.wait()
	}
	if err == nil {
		err = x.admitUpload()
	}
	if err != nil {
		x.answerError(w, r, err)
		return
	}
	x.reverse.ServeHTTP(w, r)
}

func (x *exchange) wait() error {
	ctx := x.in.Context()
	if x.body != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer x.client.watchHangUp(cancel)()
	}
	start := time.Now()
	err := x.proxy.balancer.wait(ctx, &x.ticket, x.patience)
	x.patience -= time.Since(start)
	return err
}

// RoundTrip tries workers until one answers, or trying again would be unsafe.
func (x *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	for reached := 0; ; {
		start := time.Now()
		res, f := x.tryWorker(out)
		if f == nil {
			x.accept(res)
			return res, nil
		}
		err := fmt.Errorf("slot %s: %w", x.ticket.spec.Name, f)
		x.proxy.balancer.fail(&x.ticket, f)
		if f.sent {
			reached++
		}
		safe := !f.sent || replayable(x.in) && reached < maxWorkersPerRequest
		if !safe || f.kind != refused && f.kind != reset || x.patience <= 0 {
			return nil, err
		}
		if f.kind == reset {
			time.Sleep(retryPause)
		}
		if !f.sent {
			x.patience -= time.Since(start)
		}
		if x.proxy.balancer.rejoin(&x.ticket) {
			if err := x.wait(); err != nil {
				return nil, err
			}
		}
	}
}

// tryWorker uses an idle connection only for a request that may be sent twice.
// A worker can close one at any moment, and nothing tells whether it read the request first.
func (x *exchange) tryWorker(out *http.Request) (*http.Response, *failure) {
	if err := x.fitTo(x.ticket.spec, out); err != nil {
		return nil, &failure{kind: garbled, cause: err}
	}
	x.tried = x.ticket.spec
	idle := x.ticket.conn
	x.ticket.conn = nil
	sent := false
	if idle != nil && replayable(x.in) && quiet(idle) {
		res, f := x.send(out, idle, true)
		if f == nil || f.kind != reset {
			return res, f
		}
		sent = f.sent
	} else if idle != nil {
		// The new connection replaces it, so a capped worker never has more than its cap.
		_ = idle.Close()
	}
	conn, err := dial(x.in.Context(), x.ticket.spec, min(x.plan.ResponseTimeout, maxProbeTime))
	if err != nil {
		if gone := x.in.Context().Err(); gone != nil {
			return nil, &failure{kind: abandoned, sent: sent, cause: gone}
		}
		return nil, &failure{kind: refused, sent: sent, cause: err}
	}
	res, f := x.send(out, conn, false)
	if f != nil {
		f.sent = f.sent || sent
	}
	return res, f
}

func (x *exchange) accept(res *http.Response) {
	a := classify(res)
	x.setCookie(res)
	x.proxy.balancer.answered(&x.ticket, a)
	if a.stream || x.headerCost > ordinaryHeaders {
		x.forgetHeaders(res.Request)
	}
	if a.stream {
		x.client.streaming.Store(true)
		x.reverse.BufferPool = streamBuffers{}
	}
	if res.StatusCode == http.StatusSwitchingProtocols {
		return
	}
	// ReverseProxy flushes the others itself, from another goroutine.
	x.call.flush = !a.stream && res.ContentLength > 0
	x.call.timesBody = !a.stream
	if res.Header["Content-Type"] == nil {
		x.w.Header()["Content-Type"] = nil // or the server would guess one
	}
	x.closeIfSpent()
}

// closeIfSpent tells the client when its connection can carry no further request.
func (x *exchange) closeIfSpent() {
	if x.proxy.closesConnections() || x.body.unread() || unsureOfItsEnd(x.in) || len(x.in.Method)+len(x.in.RequestURI) > maxKeptRequestLine {
		x.w.Header().Set("Connection", "close")
	}
}

// unsureOfItsEnd reports whether a server in front could see the request end elsewhere, so that what follows must
// not be read as another. net/http hides a Content-Length beside chunks, and a Transfer-Encoding in HTTP/1.0.
func unsureOfItsEnd(r *http.Request) bool {
	return r.ContentLength < 0 || !r.ProtoAtLeast(1, 1) && (r.ContentLength > 0 || r.Method != http.MethodGet && r.Method != http.MethodHead)
}

func (x *exchange) answerError(_ http.ResponseWriter, _ *http.Request, err error) {
	status, text := describe(err)
	if status == 0 {
		panic(http.ErrAbortHandler)
	}
	// An upgrade can fail after the worker's answer was counted.
	if x.call == nil {
		if x.ticket.slot != nil {
			x.proxy.balancer.fail(&x.ticket, &failure{kind: abandoned, cause: err})
			status, text = http.StatusBadRequest, "the request cannot be passed on"
		}
		x.proxy.balancer.answered(&x.ticket, answer{status: status})
	}
	if status >= http.StatusInternalServerError {
		// The path is left out because it may hold a secret.
		x.proxy.log.Printf("%d for a %s request: %v", status, x.in.Method, err)
	}
	x.writeError(status, text)
}

// describe returns status 0 when nobody is left to read an answer.
func describe(err error) (status int, text string) {
	f, _ := errors.AsType[*failure](err)
	switch {
	case errors.Is(err, context.Canceled):
		return 0, ""
	case errors.Is(err, errQueueFull), errors.Is(err, errQueueTimeout):
		return http.StatusServiceUnavailable, "no worker is free; try again shortly"
	case f == nil && errors.Is(err, errNoMemory):
		return http.StatusServiceUnavailable, errNoMemory.Error() + "; try again shortly"
	case errors.Is(err, errNoMemory):
		return http.StatusBadGateway, errNoMemory.Error()
	case f != nil && f.kind == timedOut:
		return http.StatusGatewayTimeout, "the worker did not answer in time"
	case f != nil && f.kind == abandoned && isTimeout(f.cause):
		return http.StatusRequestTimeout, "the request's body stalled"
	case f != nil && f.kind == abandoned:
		return http.StatusBadRequest, "the request's body is malformed or incomplete"
	}
	return http.StatusBadGateway, "the worker failed to answer"
}

func (x *exchange) writeError(status int, text string) {
	if status == http.StatusServiceUnavailable {
		x.w.Header().Set("Retry-After", "1")
	}
	x.closeIfSpent()
	x.body.discard()
	http.Error(x.w, fmt.Sprintf("%d %s: %s", status, http.StatusText(status), text), status)
}

func (x *exchange) finish() {
	unfinished := false
	if x.call != nil {
		unfinished = x.call.body != nil && !x.call.complete
		x.ticket.conn = x.call.end()
		x.client.streaming.Store(false)
	}
	x.body.discard()
	x.proxy.balancer.depart(&x.ticket, unfinished)
}
