package admin

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// HistoryLength is the most windows that can be asked for by number, and the points that a period gets by default.
const HistoryLength = 360

const mostPoints = 2000

// History is the body of GET /history: the latest windows of each app and pool, by id, oldest first.
type History struct {
	Windows map[string][]Point `json:"windows"`
}

// A Point is what charts need of a window's snapshot. For a pool, Target is
// the ceiling, Ready its active sessions, Requests its acquires, and Rejected its exhaustions.
// A point that stands for several windows has the highest of each figure, and the time of the last.
type Point struct {
	Time       time.Time `json:"time"`
	Requests   int32     `json:"requests"`
	ErrorRatio float32   `json:"error_ratio"`
	P50Ms      float32   `json:"p50_ms"`
	P95Ms      float32   `json:"p95_ms"`
	InFlight   float32   `json:"in_flight"`
	Ready      int32     `json:"ready"`
	Target     int32     `json:"target"`
	Queued     float32   `json:"queued"`
	Rejected   int32     `json:"rejected"`
	// Backlog is set for background workers whose probe had counted it.
	Backlog *int32 `json:"backlog,omitempty"`
	// Rate is in requests a second. Seconds is the time that the point stands for, up to Time.
	Rate    float32 `json:"rate"`
	Seconds float32 `json:"seconds"`
}

// A Historian is a Backend that remembers windows.
type Historian interface {
	// History returns up to last windows of one app or pool, or with "" of each.
	History(id string, last int) History
}

// countOf reads a parameter that may be left out.
func countOf(r *http.Request, name, noun string, fallback, least, most int) (int, error) {
	text := r.FormValue(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, invalid("%s is %.40q; give a number of %s, from %d to %d", name, text, noun, least, most)
	}
	return n, nil
}

func (h *handler) history(w http.ResponseWriter, r *http.Request) {
	if archive, ok := h.backend.(Archive); ok && r.FormValue("since")+r.FormValue("until")+r.FormValue("points") != "" {
		h.readArchive(w, r, func(id string, period Period) (any, error) {
			points, err := countOf(r, "points", "points", HistoryLength, 2, mostPoints)
			if err != nil {
				return nil, err
			}
			return archive.Windows(r.Context(), id, period, points)
		})
		return
	}
	last, err := countOf(r, "last", "windows", HistoryLength, 1, HistoryLength)
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	historian, ok := h.backend.(Historian)
	if !ok {
		refuse(w, http.StatusNotFound, "this agent keeps no history")
		return
	}
	name := r.FormValue("app")
	history := historian.History(name, last)
	// The page asks by id, often, and a status of every app costs far more than the answer.
	if name != "" && len(history.Windows) == 0 {
		id, err := h.backend.Status().FindID(name)
		if err != nil {
			refuse(w, http.StatusNotFound, err.Error())
			return
		}
		history = historian.History(id, last)
	}
	answer(w, http.StatusOK, history)
}

// History calls GET /history for the last windows of every app and pool.
func (c *Client) History(ctx context.Context, last int) (history History, err error) {
	err = c.read(ctx, "/history?last="+strconv.Itoa(last), &history)
	return history, err
}
