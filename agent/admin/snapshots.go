package admin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// An Exporter is a Backend that keeps recordings.
type Exporter interface {
	// Export writes an app's snapshots from since on, one JSON object a line.
	Export(ctx context.Context, app string, since time.Time, w io.Writer) error
}

// A Selection chooses among an app's recorded snapshots.
type Selection struct {
	Period
	// WindowsOnly leaves out the extra snapshots, and the engine's state.
	WindowsOnly bool
}

func (h *handler) snapshots(w http.ResponseWriter, r *http.Request) {
	exporter, ok := h.backend.(Exporter)
	if !ok {
		refuse(w, http.StatusNotFound, "this agent keeps no recordings")
		return
	}
	serveStream(w, r, "application/jsonl", false, func(body io.Writer) error {
		period, err := periodOf(r)
		if err != nil {
			return err
		}
		if archive, ok := h.backend.(Archive); ok {
			return archive.Select(r.Context(), appOf(r), Selection{period, r.FormValue("extra") == "false"}, body)
		}
		return exporter.Export(r.Context(), appOf(r), period.Since, body)
	})
}

// serveStream sets no deadline for writing, since the reader may be a pager. With live, each piece is sent at once.
func serveStream(w http.ResponseWriter, r *http.Request, contentType string, live bool, write func(io.Writer) error) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	body := &stream{to: w, live: live}
	switch err := write(body); {
	case err == nil:
	case !body.begun:
		refuse(w, statusOf(err, http.StatusInternalServerError), err.Error())
	default:
		if r.Context().Err() == nil {
			log.Printf("answer %s: %v", r.Pattern, err)
		}
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
}

type stream struct {
	to          http.ResponseWriter
	live, begun bool
}

func (s *stream) Write(p []byte) (int, error) {
	s.begun = true
	n, err := s.to.Write(p)
	if s.live && err == nil {
		err = http.NewResponseController(s.to).Flush()
	}
	return n, err
}

// Snapshots copies an app's recorded snapshots from since on to w, in whole lines.
// app may be a short name, unless it has left the configuration. Only the wait
// for the first byte is limited in time.
func (c *Client) Snapshots(ctx context.Context, app string, since time.Time, w io.Writer) error {
	return c.Select(ctx, app, Selection{Period: Period{Since: since}}, w)
}

// Select is Snapshots for any selection.
func (c *Client) Select(ctx context.Context, app string, selection Selection, w io.Writer) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	tenant, name, _ := strings.Cut(app, "/")
	if id, err := status.FindID(app); err == nil {
		tenant, name, _ = strings.Cut(id, "/")
	} else if tenant == "" || name == "" {
		return fmt.Errorf("%w\nName an app that was removed as TENANT/APP", err)
	}
	query := selection.query()
	query.Set("extra", strconv.FormatBool(!selection.WindowsOnly))
	path := "/apps/" + url.PathEscape(tenant) + "/" + url.PathEscape(name) + "/snapshots?" + query.Encode()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.address.String()+path, nil)
	if err != nil {
		return err
	}
	patience := time.AfterFunc(readTimeout, func() { cancel(context.DeadlineExceeded) })
	response, err := c.http.Do(request)
	patience.Stop()
	if err != nil {
		return c.diagnose(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return c.decode(response, http.MethodGet, path, &Result{})
	}
	return c.copyLines(w, response.Body)
}

func (c *Client) copyLines(w io.Writer, body io.Reader) error {
	lines, out := bufio.NewReader(body), bufio.NewWriterSize(w, 32<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil {
			return errors.Join(fmt.Errorf("the export is incomplete: %w", c.diagnose(err)), out.Flush())
		}
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
}
