package admin

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/scalws/scalws/agent/config"
)

// retryAfter is short, since any release makes room.
const retryAfter = time.Second

// claimBody is the body of an acquire, and identityBody that of a release or an end.
type claimBody struct {
	Identity string `json:"identity"`
	TTL      string `json:"ttl,omitempty"`
	Wait     string `json:"wait,omitempty"`
}

type identityBody struct {
	Identity string `json:"identity"`
}

// SessionList is the body of GET /pools/{tenant}/{pool}/sessions.
type SessionList struct {
	Sessions []Session `json:"sessions"`
}

// ParseClaim reads ttl and wait as the configuration writes durations. Either may be empty.
func ParseClaim(identity, ttl, wait string) (claim Claim, err error) {
	claim.Identity = identity
	if claim.TTL, err = parseUpTo("ttl", ttl, 30*24*time.Hour, "30d"); err == nil {
		claim.Wait, err = parseUpTo("wait", wait, time.Hour, "1h")
	}
	return claim, err
}

func parseUpTo(name, text string, limit time.Duration, limitText string) (time.Duration, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, nil
	}
	d, err := config.ParseDuration(text)
	switch {
	case err != nil:
		return 0, invalid("%s: %v", name, err)
	case d > limit:
		return 0, invalid("%s is %.40s; give from 0s to %s", name, text, limitText)
	}
	return d, nil
}

// checkEncoding also refuses U+FFFD, which JSON makes of every bad byte and lone
// surrogate: different identities would share a session.
func checkEncoding(identity string) error {
	if strings.ContainsRune(identity, utf8.RuneError) {
		return invalid("the identity %.60q is not valid UTF-8 text, or holds U+FFFD, which stands for such; convert it to UTF-8", identity)
	}
	return nil
}

// A poolCall is one authorised request for a pool.
type poolCall struct {
	backend PoolBackend
	id      string
	caller  func() Caller
	body    []byte
}

func (h *handler) pool(do func(context.Context, poolCall) (any, error)) http.Handler {
	return h.private(func(w http.ResponseWriter, r *http.Request, caller func() Caller, body []byte) {
		backend, ok := h.backend.(PoolBackend)
		if !ok {
			refuse(w, http.StatusNotFound, "this agent has no pools")
			return
		}
		result, err := do(r.Context(), poolCall{backend, r.PathValue("tenant") + "/" + r.PathValue("pool"), caller, body})
		if err == nil {
			answer(w, http.StatusOK, result)
			return
		}
		if errors.Is(err, ErrExhausted) {
			w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter.Seconds())))
		}
		refuse(w, statusOf(err, http.StatusUnprocessableEntity), err.Error())
	})
}

func acquire(ctx context.Context, c poolCall) (any, error) {
	var b claimBody
	if !decodeBody(c.body, &b) {
		return nil, invalid(`acquire needs a body like {"identity": "ana", "ttl": "10m", "wait": "30s"}, where ttl and wait are optional`)
	}
	if err := checkEncoding(b.Identity); err != nil {
		return nil, err
	}
	claim, err := ParseClaim(b.Identity, b.TTL, b.Wait)
	if err != nil {
		return nil, err
	}
	return c.backend.Acquire(ctx, c.id, claim)
}

func release(_ context.Context, c poolCall) (any, error) {
	identity, err := c.identity()
	if err != nil {
		return nil, err
	}
	return Result{}, c.backend.Release(c.id, identity)
}

func end(ctx context.Context, c poolCall) (any, error) {
	identity, err := c.identity()
	if err != nil {
		return nil, err
	}
	return Result{}, c.backend.End(ctx, c.caller(), c.id, identity)
}

func sessions(_ context.Context, c poolCall) (any, error) {
	all, err := c.backend.Sessions(c.id)
	return SessionList{list(all)}, err
}

func (c poolCall) identity() (string, error) {
	var b identityBody
	if !decodeBody(c.body, &b) {
		return "", invalid(`this needs a body like {"identity": "ana"}`)
	}
	return b.Identity, checkEncoding(b.Identity)
}
