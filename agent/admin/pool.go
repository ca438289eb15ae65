package admin

import (
	"context"
	"errors"
	"time"

	"github.com/scalws/scalws/policy"
)

// A PoolBackend is the agent's pools, as the API sees them. A pool is always a full id.
type PoolBackend interface {
	// Acquire returns once the identity's session runs, and is held.
	Acquire(ctx context.Context, pool string, claim Claim) (Session, error)
	Release(pool, identity string) error
	// End returns once the session has stopped.
	End(ctx context.Context, by Caller, pool, identity string) error
	// Sessions lists them by identity.
	Sessions(pool string) ([]Session, error)
}

// ErrExhausted means that all the sessions that a pool's ceiling allows are held.
var ErrExhausted = errors.New("the pool is exhausted")

// A Claim asks for an identity's session.
type Claim struct {
	Identity string
	// TTL ends the hold unless another Claim renews it. Zero is no limit.
	TTL time.Duration
	// Wait is how long to queue for room.
	Wait time.Duration
}

// Pool is one session pool. It names no identity, since anyone on the host may read it.
type Pool struct {
	ID string `json:"id"`
	// Revision is that of new sessions, and empty for a pool that is being taken down.
	Revision string `json:"revision"`
	Mode     string `json:"mode"`
	Policy   string `json:"policy"`
	Paused   bool   `json:"paused"`

	// Active includes Held. Waiting counts the acquires that queue for room.
	Active       int `json:"active"`
	Held         int `json:"held"`
	Suspended    int `json:"suspended"`
	Waiting      int `json:"waiting"`
	Ceiling      int `json:"ceiling"`
	MinActive    int `json:"min_active"`
	MaxActive    int `json:"max_active"`
	MaxSuspended int `json:"max_suspended"`

	// Why, Window and LastDecision are as for an App.
	Why          []string         `json:"why"`
	Window       *policy.Snapshot `json:"window"`
	LastDecision *Entry           `json:"last_decision"`
	Warnings     []string         `json:"warnings"`
}

// Session is one identity's unit.
type Session struct {
	Identity string       `json:"identity"`
	Unit     string       `json:"unit"`
	State    SessionState `json:"state"`
	PID      int          `json:"pid"`
	// Endpoint is where the session may listen: a Unix socket's path, or IP:PORT.
	Endpoint string `json:"endpoint"`
	Held     bool   `json:"held"`
	// HeldUntil is null for a hold with no time limit.
	HeldUntil *time.Time `json:"held_until"`
	// Since is when it was last acquired, released or suspended, and Detail why, if no caller asked for that.
	Since  time.Time `json:"since"`
	Detail string    `json:"detail,omitempty"`
	// MemoryBytes is what it has in RAM now. Only lists have it.
	MemoryBytes *uint64 `json:"memory_bytes,omitempty"`
}

// SessionState is a session's place in its life.
type SessionState string

// The states of a session.
const (
	SessionStarting  SessionState = "starting"
	SessionActive    SessionState = "active"
	SessionSuspended SessionState = "suspended"
	SessionStopping  SessionState = "stopping"
)
