package admin

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// The defaults and the limit of POST /drain.
const (
	DefaultDrainQuiet   = 5 * time.Second
	DefaultDrainTimeout = 2 * time.Minute
	maxDrainTimeout     = 24 * time.Hour
)

// A Drainer is a Backend that can take its host out of a balancer's rotation.
type Drainer interface {
	// Drain returns once no app has had a request for quiet, and fails after timeout.
	Drain(ctx context.Context, by Caller, quiet, timeout time.Duration) (Result, error)
	Undrain(ctx context.Context, by Caller) (Result, error)
}

func (h *handler) routeDrain(mux *http.ServeMux) {
	drainer, ok := h.backend.(Drainer)
	if !ok {
		return
	}
	mux.Handle("POST /drain", h.change(func(r *http.Request, by Caller, body []byte) (Result, error) {
		if len(body) > 0 {
			return Result{}, invalid("drain takes no body; give ?quiet=5s&timeout=2m")
		}
		quiet, timeout, err := drainTimes(r.URL.Query())
		if err != nil {
			return Result{}, err
		}
		return drainer.Drain(r.Context(), by, quiet, timeout)
	}))
	mux.Handle("POST /undrain", h.change(func(r *http.Request, by Caller, _ []byte) (Result, error) {
		return drainer.Undrain(r.Context(), by)
	}))
}

func drainTimes(query url.Values) (quiet, timeout time.Duration, err error) {
	quiet, timeout = DefaultDrainQuiet, DefaultDrainTimeout
	for name, into := range map[string]*time.Duration{"quiet": &quiet, "timeout": &timeout} {
		if text := query.Get(name); text != "" {
			if *into, err = time.ParseDuration(text); err != nil || *into < 0 || *into > maxDrainTimeout {
				return 0, 0, invalid("%s is %.40q; give a duration from 0s to 24h", name, text)
			}
		}
	}
	if timeout <= quiet {
		return 0, 0, invalid("a quiet of %v cannot pass within a timeout of %v; raise the timeout", quiet, timeout)
	}
	return quiet, timeout, nil
}

// Drain calls POST /drain.
func (c *Client) Drain(ctx context.Context, quiet, timeout time.Duration) (Result, error) {
	return c.change(ctx, "/drain?"+url.Values{"quiet": {quiet.String()}, "timeout": {timeout.String()}}.Encode(), nil)
}

// Undrain calls POST /undrain.
func (c *Client) Undrain(ctx context.Context) (Result, error) { return c.change(ctx, "/undrain", nil) }
