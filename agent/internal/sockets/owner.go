package sockets

import (
	"bufio"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// Owner returns the user whose socket on this host is connected from one address to another.
func Owner(from, to netip.AddrPort) (uint32, error) {
	from, to = unmap(from), unmap(to)
	for _, path := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
		if uid, ok := findOwner(path, from, to); ok {
			return uid, nil
		}
	}
	return 0, fmt.Errorf("no socket is connected from %s to %s", from, to)
}

func unmap(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }

func findOwner(path string, from, to netip.AddrPort) (uint32, bool) {
	// A socket that its process has closed is listed as root's, so no other state will do.
	const stateEstablished = "01"
	table, err := os.Open(path)
	if err != nil {
		return 0, false
	}
	defer func() { _ = table.Close() }()
	for lines := bufio.NewScanner(table); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) < 10 || fields[3] != stateEstablished {
			continue
		}
		local, _ := parseAddr(fields[1])
		remote, _ := parseAddr(fields[2])
		if uid, err := strconv.ParseUint(fields[7], 10, 32); local == from && remote == to && err == nil {
			return uint32(uid), true
		}
	}
	return 0, false
}
