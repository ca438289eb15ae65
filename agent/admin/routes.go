package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type handler struct {
	backend Backend
	keys    *keyring
	// readers has a place for each request that may read the archive at once.
	readers chan struct{}
}

func newHandler(backend Backend, keys *keyring) http.Handler {
	h := &handler{backend: backend, keys: keys, readers: make(chan struct{}, 2)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, Result{})
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, backend.Status().withLists())
	})
	if metrics, ok := backend.(MetricsBackend); ok {
		mux.HandleFunc("GET /metrics", metrics.ServeMetrics)
	}
	mux.HandleFunc("GET /optimizer", h.optimizer)
	mux.HandleFunc("GET /history", h.history)
	mux.Handle("GET /{$}", statusPage())
	mux.HandleFunc("GET /apps/{tenant}/{app}/snapshots", h.snapshots)
	mux.Handle("POST /reload", h.change(func(r *http.Request, by Caller, _ []byte) (Result, error) {
		return backend.Reload(r.Context(), by, r.URL.Query().Get("force") == "true")
	}))
	mux.Handle("POST /down", h.change(func(r *http.Request, by Caller, _ []byte) (Result, error) {
		return backend.Down(r.Context(), by)
	}))
	h.routeDrain(mux)
	h.routeArchive(mux)
	h.routeOperations(mux)
	mux.Handle("POST /apps/{tenant}/{app}/{action}", h.change(h.steer))
	mux.Handle("POST /pools/{tenant}/{pool}/acquire", h.pool(acquire))
	mux.Handle("POST /pools/{tenant}/{pool}/release", h.pool(release))
	mux.Handle("POST /pools/{tenant}/{pool}/end", h.pool(end))
	mux.Handle("GET /pools/{tenant}/{pool}/sessions", h.pool(sessions))
	return refuseForeign(mux)
}

func (h *handler) optimizer(w http.ResponseWriter, r *http.Request) {
	entries, err := h.journal(r.FormValue("app"), r.FormValue("after"))
	if err != nil {
		refuse(w, statusOf(err, http.StatusInternalServerError), err.Error())
		return
	}
	answer(w, http.StatusOK, Journal{Entries: list(entries)})
}

func (h *handler) journal(name, afterText string) ([]Entry, error) {
	after, err := strconv.ParseUint(afterText, 10, 64)
	if afterText != "" && err != nil {
		return nil, invalid("after is %.40q; give the seq of an entry", afterText)
	}
	if name == "" {
		return h.backend.Journal("", after)
	}
	id, err := h.backend.Status().FindID(name)
	if err == nil {
		return h.backend.Journal(id, after)
	}
	// The entries of an app outlive its removal from the configuration.
	if strings.Contains(name, "/") {
		if all, _ := h.backend.Journal(name, 0); len(all) > 0 {
			return h.backend.Journal(name, after)
		}
	}
	return nil, err
}

// private makes a route that needs a token for the tenant in its path.
func (h *handler) private(serve func(w http.ResponseWriter, r *http.Request, caller func() Caller, body []byte)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, status, refusal := h.keys.authorise(r, r.PathValue("tenant"))
		if status != http.StatusOK {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, status, refusal)
			return
		}
		// At the body's end net/http lifts the read deadline, and watches for a disconnect.
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if err != nil {
			refuse(w, statusOf(err, http.StatusBadRequest), fmt.Sprintf("read the body, of at most %d bytes: %v", maxBodyBytes, err))
			return
		}
		serve(w, r, caller, body)
	})
}

// change makes a private route that answers with a Result.
func (h *handler) change(do func(r *http.Request, by Caller, body []byte) (Result, error)) http.Handler {
	return h.private(func(w http.ResponseWriter, r *http.Request, caller func() Caller, body []byte) {
		status := http.StatusOK
		result, err := do(r, caller(), body)
		if err != nil {
			result.Error = err.Error()
			status = statusOf(err, http.StatusUnprocessableEntity)
		}
		answer(w, status, result)
	})
}

func (h *handler) steer(r *http.Request, by Caller, body []byte) (Result, error) {
	action := Action(r.PathValue("action"))
	if !slices.Contains(actions, action) {
		return Result{}, Errorf(ErrNotFound, "no action %.40q; the actions are %v", action, actions)
	}
	var workers int
	if action == Scale {
		var s steering
		if !decodeBody(body, &s) || s.Workers == nil || *s.Workers < 0 {
			return Result{}, invalid(`scale needs a body like {"workers": 3}, with a whole number from 0 up`)
		}
		workers = *s.Workers
	}
	return h.backend.Steer(r.Context(), by, appOf(r), action, workers)
}

// decodeBody reports whether body is one object, with no field that into lacks.
func decodeBody(body []byte, into any) bool {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into) == nil && !decoder.More()
}

func invalid(format string, args ...any) error { return Errorf(ErrInvalid, format, args...) }

func statusOf(err error, otherwise int) int {
	var tooLarge *http.MaxBytesError
	switch {
	case errors.Is(err, ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, ErrExhausted):
		return http.StatusServiceUnavailable
	case errors.As(err, &tooLarge):
		return http.StatusRequestEntityTooLarge
	}
	return otherwise
}

func refuse(w http.ResponseWriter, status int, message string) {
	answer(w, status, Result{Error: message})
}

func answer(w http.ResponseWriter, status int, body any) {
	data, err := json.Marshal(body)
	if err != nil {
		refuse(w, http.StatusInternalServerError, "encode the answer: "+err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// Both can only fail for a client that has gone.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(ioTimeout))
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n'))
}
