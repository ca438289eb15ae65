package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// adopt gives res a body whose end the call can see.
func (c *call) adopt(res *http.Response) {
	if res.StatusCode == http.StatusSwitchingProtocols {
		early, _ := c.buffers.r.Peek(c.buffers.r.Buffered())
		res.Body = &tunnel{socket: c.conn, early: bytes.Clone(early)}
		c.buffers.releaseReader()
		return
	}
	c.reusable = !res.Close
	c.body, res.Body = res.Body, (*responseBody)(c)
}

type responseBody call

func (b *responseBody) Read(p []byte) (int, error) {
	// What the worker has sent must not sit in the server's buffer while it pauses.
	if b.flush && b.buffers.r.Buffered() == 0 && b.body != http.NoBody {
		_ = http.NewResponseController(b.x.w).Flush()
	}
	n, err := b.body.Read(p)
	if err == io.EOF {
		b.complete = true
	} else if err != nil && b.x.in.Context().Err() != nil {
		err = context.Canceled // which ReverseProxy does not log
	}
	return n, err
}

// readBody gives the worker response_timeout for each piece of a body. Only then is
// it asked for one, so the time that a client takes to read never counts.
//
// A capped worker's response is then cut, since it holds a place that requests and
// probes need. Any other goes on, and probes tell whether its worker hangs.
func (c *call) readBody(p []byte) (int, error) {
	t, timeout := &c.x.ticket, c.x.plan.ResponseTimeout
	for left := timeout; left > 0; left = timeout - c.upload.idleFor() {
		_ = c.conn.SetReadDeadline(time.Now().Add(left))
		if n, err := c.conn.Read(p); !isTimeout(err) {
			return n, err
		}
	}
	c.x.proxy.balancer.bodyOverdue(t, true)
	if t.capped() {
		return 0, fmt.Errorf("slot %s sent no more of its response within the response_timeout of %s", t.spec.Name, timeout)
	}
	_ = c.conn.SetReadDeadline(time.Time{})
	n, err := c.conn.Read(p)
	if n > 0 {
		c.x.proxy.balancer.bodyOverdue(t, false)
	}
	return n, err
}

// Close leaves the connection to call.end. The body's own Close would read it to its end.
func (*responseBody) Close() error { return nil }

// A tunnel is the worker's side of an upgraded connection.
type tunnel struct {
	socket
	// early came in one piece with the headers.
	early []byte
}

func (t *tunnel) Read(p []byte) (int, error) {
	if len(t.early) == 0 {
		return t.socket.Read(p)
	}
	n := copy(p, t.early)
	t.early = t.early[n:]
	return n, nil
}

// ReadFrom and WriteTo choose the buffers of ReverseProxy's two copies.
func (t *tunnel) ReadFrom(r io.Reader) (int64, error) { return copyWith(streamBuffers{}, t, r) }
func (t *tunnel) WriteTo(w io.Writer) (int64, error)  { return copyWith(streamBuffers{}, w, t) }
