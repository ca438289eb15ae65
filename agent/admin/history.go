package admin

import (
	"context"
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
	switch historian, ok := h.backend.(Historian); {
	case err != nil || last < 1 || last > HistoryLength:
		refuse(w, http.StatusBadRequest, "last is a number of windows, from 1 to "+strconv.Itoa(HistoryLength))
	case !ok:
		refuse(w, http.StatusNotFound, "this agent keeps no history")
	default:
		answer(w, http.StatusOK, historian.History(r.FormValue("app"), last))
	}
}

// History calls GET /history for the last windows of every app and pool.
func (c *Client) History(ctx context.Context, last int) (history History, err error) {
	err = c.read(ctx, "/history?last="+strconv.Itoa(last), &history)
	return history, err
}
