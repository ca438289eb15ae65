package admin

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
)

// DefaultAddress is where the agent listens unless it is told otherwise.
const DefaultAddress = "127.0.0.1:9750"

// parseAddress resolves no name, so that /etc/hosts cannot move the API, or a
// token, off this host.
func parseAddress(address string) (netip.AddrPort, error) {
	literal := address
	if host, port, err := net.SplitHostPort(address); err == nil && strings.EqualFold(host, "localhost") {
		literal = "127.0.0.1:" + port
	}
	parsed, err := netip.ParseAddrPort(literal)
	if err != nil || !parsed.Addr().IsLoopback() {
		return netip.AddrPort{}, fmt.Errorf("admin address %q is not a loopback address and port, such as %s", address, DefaultAddress)
	}
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port()), nil
}

// isLocalHost accepts any port, since an SSH tunnel changes it.
func isLocalHost(header string) bool {
	host := (&url.URL{Host: header}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
