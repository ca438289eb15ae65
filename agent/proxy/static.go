package proxy

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/proxy/internal/docroot"
)

// webTypes are common ones that Go knows only from a mime.types file, which a host may lack.
var webTypes = map[string]string{
	".woff": "font/woff", ".woff2": "font/woff2", ".ttf": "font/ttf", ".otf": "font/otf",
	".map": "application/json", ".webmanifest": "application/manifest+json",
}

// serveWithoutWorker answers for all in a PHP app's directory but its scripts.
func (x *exchange) serveWithoutWorker(root string, target docroot.Target) {
	w := &meteredWriter{ResponseWriter: x.w, x: x, arrived: time.Now()}
	defer x.body.discard()
	switch {
	case target.Kind == docroot.AddSlash:
		to := url.URL{Path: target.Name + "/", RawQuery: x.in.URL.RawQuery}
		http.Redirect(w, x.in, to.String(), http.StatusPermanentRedirect)
	case target.Kind == docroot.NotFound:
		http.NotFound(w, x.in)
	case x.in.Method != http.MethodGet && x.in.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "405 method not allowed", http.StatusMethodNotAllowed)
	default:
		serveFile(w, x.in, root, target)
	}
}

func serveFile(w http.ResponseWriter, r *http.Request, root string, target docroot.Target) {
	// The path was checked a moment ago, and a symlink may have appeared since.
	file, err := os.OpenInRoot(root, target.Real)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if mediaType, ok := webTypes[strings.ToLower(path.Ext(target.Name))]; ok {
		w.Header().Set("Content-Type", mediaType)
	}
	http.ServeContent(w, r, target.Name, info.ModTime(), file)
}

// A meteredWriter counts an answer that takes no place in the queue.
type meteredWriter struct {
	http.ResponseWriter
	x       *exchange
	arrived time.Time
}

func (w *meteredWriter) WriteHeader(status int) {
	w.x.proxy.balancer.answeredAlone(status, time.Since(w.arrived))
	w.x.closeIfSpent()
	w.ResponseWriter.WriteHeader(status)
}

// ReadFrom chooses the buffer for a file.
func (w *meteredWriter) ReadFrom(r io.Reader) (int64, error) { return copyWith(bodyBuffers{}, w, r) }

func (b *balancer) answeredAlone(status int, latency time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.meter.counters.Requests++
	b.meter.count(answer{status: status}, latency)
}
