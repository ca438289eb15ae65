package proxy

import (
	"maps"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
)

func (x *exchange) rewrite(pr *httputil.ProxyRequest) {
	in, out := pr.In, pr.Out
	// ReverseProxy and net/url would re-encode both.
	out.URL.RawQuery = in.URL.RawQuery
	if path, _, _ := strings.Cut(in.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		out.URL.Opaque = path
	}
	if out.Host == "" {
		out.Host = "localhost"
	}
	// The server fills in the original map when the body ends.
	out.Trailer = in.Trailer
	// Requests inside an HTTP/2 tunnel would pass the queue and these rules unseen.
	if upgrade := out.Header["Upgrade"]; len(upgrade) > 0 && strings.Contains(strings.ToLower(upgrade[0]), "h2c") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	if x.route.NoUnderscores {
		maps.DeleteFunc(out.Header, func(name string, _ []string) bool { return strings.Contains(name, "_") })
	}
	setForwarded(in, out.Header, x.client, x.plan.TrustedProxies)
	if x.route.ClientOnly {
		delete(out.Header, "X-Forwarded-For")
		if ip := clientIP(in, x.client, x.plan.TrustedProxies); ip.IsValid() {
			out.Header.Set("X-Forwarded-For", ip.String())
		}
	}
}

func setForwarded(in *http.Request, out http.Header, peer *client, trustedProxies []netip.Prefix) {
	for name := range out {
		if isForwarding(name) {
			delete(out, name)
		}
	}
	unixPeer := !peer.ip.IsValid()
	if trusted(peer.ip, trustedProxies) {
		for name, values := range in.Header {
			// Front servers overwrite only the spelling with dashes.
			if isForwarding(name) && !strings.Contains(name, "_") {
				out[name] = values
			}
		}
	}
	// One allocation holds all three values.
	own := []string{peer.ipText, "http", in.Host}
	if chain := out["X-Forwarded-For"]; !unixPeer {
		if len(chain) > 0 {
			own[0] = strings.Join(chain, ", ") + ", " + peer.ipText
		}
		out["X-Forwarded-For"] = own[0:1:1]
	}
	if out["X-Forwarded-Proto"] == nil {
		// Some front servers say it in one of these older ways, which the app must not see contradicted.
		if says(out, "X-Forwarded-Ssl", "on") || says(out, "X-Forwarded-Protocol", "ssl") || says(out, "X-Forwarded-Protocol", "https") {
			own[1] = "https"
		}
		out["X-Forwarded-Proto"] = own[1:2:2]
	}
	if out["X-Forwarded-Host"] == nil && in.Host != "" {
		out["X-Forwarded-Host"] = own[2:]
	}
}

func says(header http.Header, name, value string) bool {
	return len(header[name]) > 0 && strings.EqualFold(header[name][0], value)
}

// trusted takes an address that is not valid for a Unix peer.
func trusted(ip netip.Addr, trustedProxies []netip.Prefix) bool {
	return !ip.IsValid() || slices.ContainsFunc(trustedProxies, func(p netip.Prefix) bool { return p.Contains(ip) })
}

// isForwarding reads "_" as "-", as WSGI and PHP do.
func isForwarding(name string) bool {
	if strings.Contains(name, "_") {
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	}
	return name == "Forwarded" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-")
}

// replayable reports whether running r twice does no harm. An Idempotency-Key
// does not make it so: nothing says that the app honours it.
func replayable(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return r.ContentLength == 0
	}
	return false
}
