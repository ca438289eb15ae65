package app

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/sockets"
	"github.com/scalws/scalws/cgroupfs"
)

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// listeners divides the host's TCP listeners into the slot's and the rest.
func listeners(s *slot) (own, others []sockets.Listener) {
	all, _ := sockets.Listeners()
	held := map[string]bool{}
	if s.process.ControlGroup != "" {
		pids, _ := cgroupfs.Processes(host.CgroupDir(s.process))
		for _, pid := range pids {
			descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
			for _, descriptor := range descriptors {
				target, _ := os.Readlink(descriptor)
				held[target] = true
			}
		}
	}
	for _, l := range all {
		if held[fmt.Sprintf("socket:[%d]", l.Inode)] {
			own = append(own, l)
		} else {
			others = append(others, l)
		}
	}
	return own, others
}

// holdsPort keeps requests from whoever else got to the slot's port first.
func holdsPort(s *slot) bool {
	address, err := netip.ParseAddrPort(s.endpoint.Address)
	accepts := func(l sockets.Listener) bool { return l.Accepts(address) }
	own, others := listeners(s)
	return err == nil && slices.ContainsFunc(own, accepts) && !slices.ContainsFunc(others, accepts)
}

// whyUnready names the commonest mistake, a worker that ignores $PORT, where it can see it.
func (a *App) whyUnready(s *slot) string {
	var ports []string
	own, _ := listeners(s)
	for _, l := range own {
		ports = append(ports, strconv.Itoa(int(l.Addr.Port())))
	}
	slices.Sort(ports)
	bound := strings.Join(slices.Compact(ports), " and ")
	onUnix := s.endpoint.Network == config.Unix
	_, noSocket := os.Lstat(s.endpoint.Address)
	switch {
	case bound != "" && onUnix && noSocket != nil:
		return fmt.Sprintf("it listens on port %s, not on the Unix socket in $PORT; make it listen on $PORT, with socket: tcp if that must be a number", bound)
	case bound != "" && !onUnix && !slices.Contains(ports, portOf(s.endpoint.Address)):
		return fmt.Sprintf("it listens on port %s, not on %s; make it listen on $PORT", bound, portOf(s.endpoint.Address))
	case a.front.conn == nil:
		return "its proxy is not running, so nothing probed it; see journalctl -u " + a.front.proxy.name
	case s.detail != "":
		return s.detail
	default:
		return "it answered no probe"
	}
}
