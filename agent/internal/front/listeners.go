package front

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/sockets"
	"github.com/scalws/scalws/agent/internal/workers"
	"github.com/scalws/scalws/cgroupfs"
)

// listeners divides the host's TCP listeners into the slot's and the rest. A slot with no open file has neither.
func listeners(s *workers.Slot) (own, others []sockets.Listener) {
	held := map[string]bool{}
	if s.Process.ControlGroup != "" {
		pids, _ := cgroupfs.Processes(s.Cgroup())
		for _, pid := range pids {
			descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
			for _, descriptor := range descriptors {
				target, _ := os.Readlink(descriptor)
				held[target] = true
			}
		}
	}
	if len(held) == 0 {
		return nil, nil
	}
	all, _ := sockets.Listeners()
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
func holdsPort(s *workers.Slot, endpoint string) bool {
	address, err := netip.ParseAddrPort(endpoint)
	accepts := func(l sockets.Listener) bool { return l.Accepts(address) }
	own, others := listeners(s)
	return err == nil && slices.ContainsFunc(own, accepts) && !slices.ContainsFunc(others, accepts)
}

// WhyUnready implements workers.Readiness. It names the commonest mistake, a worker that ignores $PORT, where it can see it.
func (f *Front) WhyUnready(s *workers.Slot) string {
	e := f.endpoint(s)
	var ports []string
	own, _ := listeners(s)
	for _, l := range own {
		ports = append(ports, strconv.Itoa(int(l.Addr.Port())))
	}
	slices.Sort(ports)
	bound := strings.Join(slices.Compact(ports), " and ")
	onUnix := e.Network == config.Unix
	_, noSocket := os.Lstat(e.Address)
	switch {
	case bound != "" && onUnix && noSocket != nil:
		return fmt.Sprintf("it listens on port %s, not on the Unix socket in $PORT; make it listen on $PORT, with socket: tcp if that must be a number", bound)
	case bound != "" && !onUnix && !slices.Contains(ports, portOf(e.Address)):
		return fmt.Sprintf("it listens on port %s, not on %s; make it listen on $PORT", bound, portOf(e.Address))
	case f.conn == nil:
		return "its proxy is not running, so nothing probed it; see journalctl -u " + f.proxy.name
	case s.Detail != "":
		return s.Detail
	default:
		return "it answered no probe"
	}
}

// removeSocketFile does what RemoveOnStop= cannot, once the unit names another address.
func removeSocketFile(path string) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(path)
	}
}
