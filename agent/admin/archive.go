package admin

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const usualDecisions, mostDecisions = 1000, 5000

// An Archive is a Backend that can look back beyond its own start. An empty app or tenant means all.
type Archive interface {
	// Windows thins an app's windows to so many points at most.
	Windows(ctx context.Context, app string, period Period, points int) (History, error)
	// Decisions returns the latest entries of a period, up to a limit.
	Decisions(ctx context.Context, app string, period Period, limit int) (Decisions, error)
	Select(ctx context.Context, app string, selection Selection, w io.Writer) error
	Usage(ctx context.Context, tenant string, period Period) (Usage, error)
	Costs(app string) (Costs, error)
}

// Decisions is the body of GET /decisions, oldest entry first.
type Decisions struct {
	Entries []Entry `json:"entries"`
	// Truncated says that the period has earlier entries too.
	Truncated bool `json:"truncated"`
}

// Usage is the body of GET /usage. Its period is the part of the one asked for that was measured.
type Usage struct {
	Since   time.Time     `json:"since"`
	Until   time.Time     `json:"until"`
	Tenants []TenantUsage `json:"tenants"`
}

// TenantUsage has the CPU time and the memory of the whole slice, which may be more than its apps'.
type TenantUsage struct {
	Name string `json:"name"`
	Use
	Apps []AppUsage `json:"apps"`
}

// AppUsage is that of a pool, or of an app with its background workers and jobs.
type AppUsage struct {
	ID string `json:"id"`
	Use
}

// Use is what was used in a period. A pool's requests are its acquires, and its workers its active sessions.
type Use struct {
	Requests        uint64  `json:"requests"`
	CPUSeconds      float64 `json:"cpu_seconds"`
	MemoryGiBHours  float64 `json:"memory_gib_hours"`
	MeanMemoryBytes uint64  `json:"mean_memory_bytes"`
	WorkerHours     float64 `json:"worker_hours"`
}

// Costs is the body of GET /apps/{tenant}/{app}/costs: what the agent has measured of an app's workers. Zero is unknown.
type Costs struct {
	// The times leave out any waiting for a core. With preload, a boot is the template's.
	BootMs       float64 `json:"boot_ms,omitempty"`
	BootCPUMs    float64 `json:"boot_cpu_ms,omitempty"`
	ForkMs       float64 `json:"fork_ms,omitempty"`
	ServiceMs    float64 `json:"service_ms,omitempty"`
	RequestCPUMs float64 `json:"request_cpu_ms,omitempty"`
	Cores        float64 `json:"cores,omitempty"`
	// WorkerBytes and StandbyBytes are what one more of each takes. SharedBytes is the rest, such as libraries and the template.
	WorkerBytes  uint64 `json:"worker_bytes,omitempty"`
	StandbyBytes uint64 `json:"standby_bytes,omitempty"`
	SharedBytes  uint64 `json:"shared_bytes,omitempty"`
	// Unforkable says that the app preloads in vain.
	Unforkable bool `json:"unforkable,omitempty"`
}

func (h *handler) routeArchive(mux *http.ServeMux) {
	archive, ok := h.backend.(Archive)
	if !ok {
		return
	}
	mux.HandleFunc("GET /decisions", func(w http.ResponseWriter, r *http.Request) {
		h.readArchive(w, r, func(id string, period Period) (any, error) {
			limit, err := countOf(r, "limit", "entries", usualDecisions, 1, mostDecisions)
			if err != nil {
				return nil, err
			}
			return archive.Decisions(r.Context(), id, period, limit)
		})
	})
	mux.HandleFunc("GET /usage", func(w http.ResponseWriter, r *http.Request) {
		h.readArchive(w, r, func(_ string, period Period) (any, error) {
			return archive.Usage(r.Context(), r.FormValue("tenant"), period)
		})
	})
	mux.HandleFunc("GET /apps/{tenant}/{app}/costs", func(w http.ResponseWriter, r *http.Request) {
		h.readArchive(w, r, func(string, Period) (any, error) { return archive.Costs(appOf(r)) })
	})
}

// readArchive lets only a few read at once, since anyone on the host may ask. A full id need not be configured any more.
func (h *handler) readArchive(w http.ResponseWriter, r *http.Request, read func(id string, period Period) (any, error)) {
	select {
	case h.readers <- struct{}{}:
	case <-r.Context().Done():
		return
	}
	body, err := func() (any, error) {
		defer func() { <-h.readers }()
		period, err := periodOf(r)
		id := r.FormValue("app")
		if err == nil && id != "" && strings.Count(id, "/") != 1 {
			id, err = h.backend.Status().FindID(id)
		}
		if err != nil {
			return nil, err
		}
		return read(id, period)
	}()
	if err != nil {
		refuse(w, statusOf(err, http.StatusInternalServerError), err.Error())
		return
	}
	answer(w, http.StatusOK, body)
}

// Decisions calls GET /decisions. app is empty for all apps, and may be a short name.
func (c *Client) Decisions(ctx context.Context, app string, period Period, limit int) (found Decisions, err error) {
	query := period.query()
	query.Set("app", app)
	query.Set("limit", strconv.Itoa(limit))
	err = c.read(ctx, "/decisions?"+query.Encode(), &found)
	return found, err
}

// AllDecisions asks for one part of a period after another, and returns their entries, oldest first.
func (c *Client) AllDecisions(ctx context.Context, app string, period Period) ([]Entry, error) {
	entries := []Entry{}
	for {
		part, err := c.Decisions(ctx, app, period, mostDecisions)
		if err != nil {
			return nil, err
		}
		known := len(entries)
		for _, e := range slices.Backward(part.Entries) {
			// The parts overlap in one moment, which several entries may share.
			if known == 0 || e.Time.Before(period.Until) || e.Seq < entries[known-1].Seq {
				entries = append(entries, e)
			}
		}
		if !part.Truncated || len(entries) == known {
			slices.Reverse(entries)
			return entries, nil
		}
		period.Until = part.Entries[0].Time
	}
}

// Usage calls GET /usage. tenant is empty for all.
func (c *Client) Usage(ctx context.Context, tenant string, period Period) (usage Usage, err error) {
	query := period.query()
	query.Set("tenant", tenant)
	err = c.read(ctx, "/usage?"+query.Encode(), &usage)
	return usage, err
}

// Costs returns what the agent has measured of an app, which is a full id.
func (c *Client) Costs(ctx context.Context, app string) (costs Costs, err error) {
	err = c.read(ctx, "/apps/"+app+"/costs", &costs)
	return costs, err
}
