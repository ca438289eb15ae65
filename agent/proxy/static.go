package proxy

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/internal/docroot"
	"github.com/scalws/scalws/agent/internal/wire"
)

// webTypes are common ones that Go knows only from a mime.types file, which a host may lack.
var webTypes = map[string]string{
	".woff": "font/woff", ".woff2": "font/woff2", ".ttf": "font/ttf", ".otf": "font/otf",
	".map": "application/json", ".webmanifest": "application/manifest+json",
}

func rootOf(dir string, route wire.Route) docroot.Root {
	return docroot.Root{Dir: dir, Deny: route.Deny, Follow: route.Follow}
}

// serveStatic reports whether the request was for one of the app's static files, and has been answered.
func (x *exchange) serveStatic() bool {
	clean := path.Clean("/" + x.in.URL.Path)
	// The plan has the longest prefix first.
	for _, static := range x.plan.Static {
		if !hasPrefix(clean, static.Path) {
			continue
		}
		// The directory may be made, or linked anew, while the release serves.
		dir, err := filepath.EvalSymlinks(static.Dir)
		if err != nil {
			continue
		}
		root := rootOf(dir, x.route)
		root.Prefix, root.FilesOnly = static.Path, true
		if target := root.Resolve(x.in.URL.Path); target.Kind != docroot.Elsewhere {
			// A policy would take these requests for load on the workers.
			x.serveWithoutWorker(target, false)
			return true
		}
	}
	return false
}

// serveWithoutWorker answers for all in a root but its scripts.
func (x *exchange) serveWithoutWorker(target docroot.Target, counted bool) {
	w := &meteredWriter{ResponseWriter: x.w, x: x, arrived: time.Now(), counted: counted}
	defer x.body.discard()
	switch {
	case target.Kind == docroot.AddSlash:
		to := url.URL{Path: target.Name + "/", RawQuery: x.in.URL.RawQuery}
		http.Redirect(w, x.in, to.String(), http.StatusPermanentRedirect)
	case target.Outside != "":
		x.proxy.log.Printf("404 for %q: a symlink leads out of the root, to %q; to allow that, add its directory to runtime.follow", target.Name, target.Outside)
		http.NotFound(w, x.in)
	case target.Kind == docroot.NotFound:
		http.NotFound(w, x.in)
	case x.in.Method != http.MethodGet && x.in.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "405 method not allowed", http.StatusMethodNotAllowed)
	default:
		serveFile(w, x.in, target)
	}
}

func serveFile(w http.ResponseWriter, r *http.Request, target docroot.Target) {
	// The path was checked a moment ago, and a symlink may have appeared since.
	file, err := os.OpenInRoot(target.Base, target.Real)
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
	counted bool
}

func (w *meteredWriter) WriteHeader(status int) {
	if w.counted {
		w.x.proxy.balancer.answeredAlone(status, time.Since(w.arrived))
	}
	w.x.closeIfSpent()
	w.ResponseWriter.WriteHeader(status)
}

// ReadFrom chooses the buffer for a file.
func (w *meteredWriter) ReadFrom(r io.Reader) (int64, error) { return copyWith(bodyBuffers{}, w, r) }

func (b *balancer) answeredAlone(status int, latency time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.countRequest()
	b.meter.count(answer{status: status}, latency)
}
