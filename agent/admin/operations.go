package admin

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"
)

// A Job is a command that runs on a schedule.
type Job struct {
	Name     string `json:"name"`
	Unit     string `json:"unit"`
	Schedule string `json:"schedule"`
	Timezone string `json:"timezone,omitempty"`
	Running  bool   `json:"running"`
	// NextRun is null while it runs, and LastRun before its first run has ended.
	NextRun *time.Time `json:"next_run"`
	LastRun *JobRun    `json:"last_run"`
}

// A JobRun is one that has ended.
type JobRun struct {
	// Started is left out for a run that the agent did not see.
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended"`
	Succeeded bool      `json:"succeeded"`
	// ExitStatus is 128 and the signal's number for a run that was killed. Outcome says the same in words.
	ExitStatus int    `json:"exit_status"`
	Outcome    string `json:"outcome"`
}

// A Release is one deploy of an app.
type Release struct {
	Revision  string       `json:"revision"`
	State     ReleaseState `json:"state"`
	Directory string       `json:"directory"`
	// Time is when it was deployed, and By who asked. By is empty if the agent deployed it as it started.
	Time time.Time `json:"time,omitzero"`
	By   string    `json:"by,omitempty"`
}

// ReleaseState says what has become of a release.
type ReleaseState string

// The states of a release.
const (
	ReleasePending    ReleaseState = "pending"
	ReleaseServing    ReleaseState = "serving"
	ReleaseEarlier    ReleaseState = "earlier"
	ReleaseRolledBack ReleaseState = "rolled-back"
)

// ReleaseList is the body of GET /apps/{tenant}/{app}/releases, the latest first.
type ReleaseList struct {
	Releases []Release `json:"releases"`
}

// A Relay is where a scalwsctl that is not root waits for the process that will run its command.
type Relay struct {
	// Socket is an abstract one, which must belong to the user UID.
	Socket string `json:"socket"`
	UID    int    `json:"uid"`
}

// A LogQuery chooses among an app's log lines. Its texts are as journalctl reads them, and may be empty.
type LogQuery struct {
	Lines, Since, Until string
	Follow, JSON        bool
}

// Options returns those for journalctl.
func (q LogQuery) Options() []string {
	options := []string{"--output=with-unit", "--no-hostname"}
	for option, wanted := range map[string]bool{
		"--follow": q.Follow, "--lines=" + q.Lines: q.Lines != "", "--since=" + q.Since: q.Since != "", "--until=" + q.Until: q.Until != "", "--output=json": q.JSON,
	} {
		if wanted {
			options = append(options, option)
		}
	}
	return options
}

// An OperationsBackend is a Backend that also does what an app's operators need without root.
type OperationsBackend interface {
	Releases(app string) ([]Release, error)
	// RunJob returns once the job has started.
	RunJob(ctx context.Context, by Caller, app, job string) error
	// Relay starts a process as the app, which asks the relay for its command.
	Relay(ctx context.Context, by Caller, app string, to Relay) (Result, error)
	Logs(ctx context.Context, app string, query LogQuery, w io.Writer) error
}

var relaySocket = regexp.MustCompile(`^@[\w-]{1,100}$`)

func appOf(r *http.Request) string { return r.PathValue("tenant") + "/" + r.PathValue("app") }

func (h *handler) routeOperations(mux *http.ServeMux) {
	backend, ok := h.backend.(OperationsBackend)
	if !ok {
		return
	}
	mux.HandleFunc("GET /apps/{tenant}/{app}/releases", func(w http.ResponseWriter, r *http.Request) {
		if releases, err := backend.Releases(appOf(r)); err != nil {
			refuse(w, statusOf(err, http.StatusUnprocessableEntity), err.Error())
		} else {
			answer(w, http.StatusOK, ReleaseList{list(releases)})
		}
	})
	mux.Handle("POST /apps/{tenant}/{app}/jobs/{job}/run", h.change(func(r *http.Request, by Caller, _ []byte) (Result, error) {
		return Result{}, backend.RunJob(r.Context(), by, appOf(r), r.PathValue("job"))
	}))
	mux.Handle("POST /apps/{tenant}/{app}/relay", h.change(func(r *http.Request, by Caller, body []byte) (Result, error) {
		var to Relay
		if !decodeBody(body, &to) || !relaySocket.MatchString(to.Socket) || to.UID < 0 {
			return Result{}, invalid(`relay needs a body like {"socket": "@name", "uid": 1000}`)
		}
		return backend.Relay(r.Context(), by, appOf(r), to)
	}))
	mux.Handle("GET /apps/{tenant}/{app}/logs", h.private(func(w http.ResponseWriter, r *http.Request, _ func() Caller, _ []byte) {
		query := LogQuery{Lines: r.FormValue("lines"), Since: r.FormValue("since"), Until: r.FormValue("until"), Follow: r.FormValue("follow") == "true", JSON: r.FormValue("json") == "true"}
		serveStream(w, r, "text/plain; charset=utf-8", query.Follow, func(body io.Writer) error { return backend.Logs(r.Context(), appOf(r), query, body) })
	}))
}

// Releases lists an app's releases, the latest first. Here and below, app is a full id.
func (c *Client) Releases(ctx context.Context, app string) (found ReleaseList, err error) {
	err = c.read(ctx, "/apps/"+app+"/releases", &found)
	return found, err
}

// RunJob returns once the job has started.
func (c *Client) RunJob(ctx context.Context, app, job string) (Result, error) {
	return c.change(ctx, "/apps/"+app+"/jobs/"+url.PathEscape(job)+"/run", nil)
}

// Relay has the agent start a process as the app, which dials the relay. The Result's Task names its user.
func (c *Client) Relay(ctx context.Context, app string, to Relay) (Result, error) {
	return c.change(ctx, "/apps/"+app+"/relay", []byte(`{"socket":`+strconv.Quote(to.Socket)+`,"uid":`+strconv.Itoa(to.UID)+`}`))
}

// Logs copies an app's journal to w, as the agent reads it.
func (c *Client) Logs(ctx context.Context, app string, q LogQuery, w io.Writer) error {
	query := url.Values{"lines": {q.Lines}, "since": {q.Since}, "until": {q.Until}, "follow": {strconv.FormatBool(q.Follow)}, "json": {strconv.FormatBool(q.JSON)}}
	return c.callWithToken(ctx, http.MethodGet, "/apps/"+app+"/logs?"+query.Encode(), nil, w)
}
