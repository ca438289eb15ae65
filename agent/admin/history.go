package admin

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// HistoryLength is how many windows the agent keeps of each app and pool.
const HistoryLength = 360

// History is the body of GET /history: the latest windows of each app and pool, by id, oldest first.
type History struct {
	Windows map[string][]Point `json:"windows"`
}

// A Point is what charts need of a window's snapshot. For a pool, Target is
// the ceiling, Ready its active sessions, and Requests its acquires.
type Point struct {
	Time       time.Time `json:"time"`
	Requests   int32     `json:"requests"`
	ErrorRatio float32   `json:"error_ratio"`
	P50Ms      float32   `json:"p50_ms"`
	P95Ms      float32   `json:"p95_ms"`
	InFlight   float32   `json:"in_flight"`
	Ready      int32     `json:"ready"`
	Target     int32     `json:"target"`
}

// A Historian is a Backend that remembers windows.
type Historian interface {
	// History returns up to last windows of one app or pool, or with "" of each.
	History(id string, last int) History
}

func (h *handler) history(w http.ResponseWriter, r *http.Request) {
	last, err := HistoryLength, error(nil)
	if text := r.FormValue("last"); text != "" {
		last, err = strconv.Atoi(text)
	}
	if err != nil || last < 1 || last > HistoryLength {
		refuse(w, http.StatusBadRequest, fmt.Sprintf("last is %.40q; give a number of windows, from 1 to %d", r.FormValue("last"), HistoryLength))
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
