package proxy

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/internal/docroot"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/agent/proxy/internal/fastcgi"
)

// maxScriptHeadBytes keeps each variable within one FastCGI record, with room for what the proxy adds.
const maxScriptHeadBytes = 63 << 10

// serverSoftware names nginx, since WordPress and others take that for a sign that any URL reaches index.php.
const serverSoftware = "scalws (like nginx)"

// A script is a request that PHP is to run.
type script struct {
	docroot.Target
	body spool
}

// preparePHP reports whether the request needs a worker. If not, it has been answered.
func (x *exchange) preparePHP(route wire.Route) bool {
	target := rootOf(route.Root, route).Resolve(x.in.URL.Path)
	if target.Kind != docroot.Script {
		x.serveWithoutWorker(target, true)
		return false
	}
	return x.spoolOrRefuse(target)
}

// spoolOrRefuse reports whether the whole body was taken. If not, the request has been answered.
func (x *exchange) spoolOrRefuse(target docroot.Target) bool {
	if headBytes(x.in) > maxScriptHeadBytes {
		x.proxy.balancer.answeredAlone(http.StatusRequestHeaderFieldsTooLarge, 0)
		x.writeError(http.StatusRequestHeaderFieldsTooLarge, "the URL and headers are larger than 63 KiB")
		return false
	}
	status, err := x.spoolFor(target)
	if err == nil {
		return true
	}
	if status >= http.StatusInternalServerError {
		x.proxy.log.Printf("%d for an upload: %v", status, err)
	}
	x.proxy.balancer.answeredAlone(status, 0)
	x.writeError(status, "the request's body cannot be taken")
	return false
}

func headBytes(r *http.Request) int {
	size := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(": ") + len(value)
		}
	}
	return size
}

func (x *exchange) spoolFor(target docroot.Target) (status int, err error) {
	x.script = cmp.Or(x.script, &script{body: spool{total: &x.proxy.spooled}})
	x.script.Target = target
	if x.body != nil {
		if status, err = x.script.body.fill(x.body, x.in.ContentLength, x.proxy.limits.stall); err == nil {
			x.body = nil
		}
	}
	return status, err
}

// fitTo readies a request for a slot of either kind, since a deploy may have
// changed the runtime while it waited.
func (x *exchange) fitTo(spec *wire.Slot, out *http.Request) error {
	switch {
	case spec.Root != "" && (x.script == nil || x.script.Name == ""):
		target := rootOf(spec.Root, routeOf(x.proxy.balancer.settings(), x.in.URL.Path)).Resolve(x.in.URL.Path)
		if target.Kind != docroot.Script {
			return errors.New("the path is no script of the runtime that serves now")
		}
		_, err := x.spoolFor(target)
		return err
	case spec.Root == "" && x.script != nil && out.Body != nil:
		out.Body, out.ContentLength, out.TransferEncoding = io.NopCloser(x.script.body.reader()), x.script.body.size, nil
		if out.ContentLength == 0 {
			out.Body = http.NoBody
		}
	}
	return nil
}

func (c *call) roundTripFastCGI(out *http.Request) (*http.Response, error) {
	x := c.x
	variables := cgiVariables(x.in, out.Header, x.ticket.spec.Root, x.script.Target, clientIP(x.in, x.client, x.plan.TrustedProxies))
	if x.in.ContentLength != 0 {
		length := strconv.FormatInt(x.script.body.size, 10)
		variables["CONTENT_LENGTH"], variables["HTTP_CONTENT_LENGTH"] = length, length
	}
	if own, ok := x.client.LocalAddr().(*net.TCPAddr); ok {
		variables["SERVER_ADDR"] = own.IP.String()
	}
	if peer, ok := x.client.RemoteAddr().(*net.TCPAddr); ok {
		variables["REMOTE_PORT"] = strconv.Itoa(peer.Port)
	}
	_ = c.conn.SetDeadline(time.Now().Add(x.plan.ResponseTimeout))
	if err := fastcgi.WriteHead(c.buffers.w, variables); err != nil {
		return nil, err
	}
	// PHP may answer without reading the body, so after a failed write the read tells what happened.
	if body := x.script.body.reader(); x.script.body.file == nil {
		_ = fastcgi.WriteBody(c.buffers.w, body)
	} else if c.buffers.w.Flush() == nil {
		// A script may fill the socket with output before it reads. Closing the connection ends this.
		go func(w *bufio.Writer) { _ = fastcgi.WriteBody(w, body) }(bufio.NewWriter(c.conn))
	}
	return fastcgi.ReadResponse(c.buffers.r, out)
}

func cgiVariables(r *http.Request, header http.Header, root string, target docroot.Target, client netip.Addr) map[string]string {
	scheme, port := "http", "80"
	variables := map[string]string{}
	if strings.EqualFold(header.Get("X-Forwarded-Proto"), "https") {
		scheme, port, variables["HTTPS"] = "https", "443", "on"
	}
	for name, values := range header {
		separator := ", "
		if name == "Cookie" {
			separator = "; "
		}
		// With an underscore one header could pass for another, and HTTP_PROXY would steer the app's own requests.
		if !strings.ContainsAny(name, "_.") && name != "Proxy" && name != "Content-Length" && (name != "User-Agent" || values[0] != "") {
			variables["HTTP_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))] = strings.Join(values, separator)
		}
	}
	if !client.IsValid() {
		client = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	uri := r.RequestURI
	if !strings.HasPrefix(uri, "/") {
		uri = r.URL.RequestURI()
	}
	host := url.URL{Host: cmp.Or(r.Host, "localhost")}
	for name, value := range map[string]string{
		"GATEWAY_INTERFACE": "CGI/1.1", "SERVER_SOFTWARE": serverSoftware, "SERVER_PROTOCOL": cmp.Or(r.Proto, "HTTP/1.1"),
		"HTTP_HOST": host.Host, "SERVER_NAME": host.Hostname(), "SERVER_PORT": cmp.Or(host.Port(), port),
		"REMOTE_ADDR": client.String(), "REQUEST_SCHEME": scheme, "REQUEST_METHOD": r.Method,
		"REQUEST_URI": uri, "QUERY_STRING": r.URL.RawQuery, "CONTENT_TYPE": header.Get("Content-Type"),
		"DOCUMENT_ROOT": root, "SCRIPT_NAME": target.Name, "SCRIPT_FILENAME": cmp.Or(target.Base, root) + "/" + target.Real,
		"DOCUMENT_URI": target.Name + target.PathInfo, "REDIRECT_STATUS": "200", "CONTENT_LENGTH": "", "SERVER_ADDR": "127.0.0.1", "REMOTE_PORT": "",
	} {
		variables[name] = value
	}
	if target.PathInfo != "" {
		variables["PATH_INFO"] = target.PathInfo
	}
	return variables
}

// getFastCGI probes a script where that says more than FPM's own ping would.
func (p probe) getFastCGI(conn net.Conn, req *http.Request) (*http.Response, error) {
	target := docroot.Root{Dir: p.spec.Root, Follow: p.follow}.Resolve(req.URL.Path)
	if p.spec.ReadyPath != "" && target.Kind == docroot.NotFound {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	if target.Kind != docroot.Script || req.URL.Path == wire.PingPath {
		target = docroot.Target{Name: wire.PingPath, Real: wire.PingPath}
	}
	if err := fastcgi.WriteRequest(bufio.NewWriter(conn), cgiVariables(req, req.Header, p.spec.Root, target, netip.Addr{}), nil); err != nil {
		return nil, err
	}
	return fastcgi.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxResponseHeaderBytes)), req)
}
