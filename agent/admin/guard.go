package admin

import (
	"fmt"
	"net/http"
	"strings"
)

// agentHeader marks every answer, so that a client which was given an app's
// port by mistake can say so.
const agentHeader = "Scalws-Api"

// refuseForeign keeps web pages out. A browser on this host reaches loopback,
// but names the page in Origin or, after DNS rebinding, in Host.
func refuseForeign(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(agentHeader, "1")
		switch origin := r.Header.Get("Origin"); {
		case !isLocalHost(r.Host):
			refuse(w, http.StatusForbidden, fmt.Sprintf("Host %.100q is foreign; use localhost or a loopback address", r.Host))
		case origin != "" && !strings.EqualFold(origin, "http://"+r.Host):
			refuse(w, http.StatusForbidden, fmt.Sprintf("Origin %.100q is foreign; other sites may not use this API", origin))
		default:
			next.ServeHTTP(w, r)
		}
	})
}
