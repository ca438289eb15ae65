package admin

import (
	"context"
	"errors"
	"fmt"
)

// A Backend is the agent, as the API sees it. Its methods are called
// concurrently, and an app is always a full id, tenant/app. A change returns
// once it serves; ctx is cancelled when the caller stops waiting.
type Backend interface {
	Status() Status
	// Journal returns the entries with a seq above after, oldest first.
	// An empty app means every app.
	Journal(app string, after uint64) ([]Entry, error)
	// Reload with force also sets a memory limit that is below current use.
	Reload(ctx context.Context, by Caller, force bool) (Result, error)
	// Steer ignores workers unless action is Scale.
	Steer(ctx context.Context, by Caller, app string, action Action, workers int) (Result, error)
	Down(ctx context.Context, by Caller) (Result, error)
}

// A Caller is who asks for a change: the owner of the token it came with.
type Caller struct {
	Name string
}

// An Action steers one app by hand.
type Action string

// The actions, as they stand in the URL.
const (
	Restart Action = "restart"
	Scale   Action = "scale"
	Pause   Action = "pause"
	Resume  Action = "resume"
	Stop    Action = "stop"
	Start   Action = "start"
	// Rollback returns to the release before.
	Rollback Action = "rollback"
	// Exec changes nothing that runs: its Result describes a Task.
	Exec Action = "exec"
)

var actions = []Action{Restart, Scale, Pause, Resume, Stop, Start, Exec, Rollback}

// A Backend wraps these to choose the HTTP status, and the errors of a Client
// wrap them again.
var (
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("invalid request")
)

// steering is the body of POST /apps/{tenant}/{app}/{action}.
type steering struct {
	Workers *int `json:"workers,omitempty"`
}

// kindError matches kind without repeating its text.
type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }

// Errorf makes an error that matches kind, such as ErrNotFound, and says only the rest.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}
