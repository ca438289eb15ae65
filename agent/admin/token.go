package admin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/scalws/scalws/agent/internal/sockets"
)

const (
	systemTokenDir = "/run/scalws/tokens"
	// adminGroup may read the system agent's token.
	adminGroup = "scalws"
)

// userTokenDir is not under /run, which a sandbox keeps to itself.
func userTokenDir(stateHome string) (string, error) {
	// The XDG specification says to ignore a relative path.
	if !filepath.IsAbs(stateHome) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("no place for the admin token: %w; set it or $XDG_STATE_HOME", err)
		}
		stateHome = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(stateHome, "scalws", "tokens"), nil
}

func tokenPath(dir string, address netip.AddrPort) string {
	return filepath.Join(dir, fmt.Sprintf("%s_%d", address.Addr(), address.Port()))
}

func operatorTokenPath(adminPath string, uid int) string { return adminPath + "@" + strconv.Itoa(uid) }

// SystemAddress returns where the system's agent listens, which its token's name tells.
func SystemAddress() string {
	entries, _ := os.ReadDir(systemTokenDir)
	var found []string
	for _, entry := range entries {
		ip, port, _ := strings.Cut(entry.Name(), "_")
		if address, err := parseAddress(net.JoinHostPort(ip, port)); err == nil {
			found = append(found, address.String())
		}
	}
	if len(found) != 1 {
		return DefaultAddress
	}
	return found[0]
}

// removeStaleTokens clears what killed agents left: this address's operator tokens,
// and those of addresses where nothing listens any more.
func removeStaleTokens(path string, userManager bool) {
	stale, _ := filepath.Glob(path + "@*")
	listeners, err := sockets.Listeners()
	if others, _ := filepath.Glob(filepath.Join(systemTokenDir, "*_*")); !userManager && err == nil {
		stale = append(stale, slices.DeleteFunc(others, func(other string) bool {
			other, _, _ = strings.Cut(other, "@")
			return slices.ContainsFunc(listeners, func(l sockets.Listener) bool { return tokenPath(systemTokenDir, l.Addr) == other })
		})...)
	}
	for _, file := range stale {
		_ = os.Remove(file)
	}
}

// adminGID is -1 if the token is its owner's alone.
func adminGID(userManager bool) int {
	group, err := user.LookupGroup(adminGroup)
	if userManager || err != nil {
		return -1
	}
	gid, err := strconv.Atoi(group.Gid)
	if err != nil {
		return -1
	}
	return gid
}

// writeToken renames into place, so that a leftover file lends the new token
// neither its mode nor its owner. A uid or gid of -1 is nobody.
func writeToken(path string, uid, gid int) (string, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, ".new-*")
	if err != nil {
		return "", err
	}
	token := rand.Text()
	_, err = file.WriteString(token + "\n")
	if gid != -1 {
		err = errors.Join(err, file.Chown(-1, gid), file.Chmod(0o640))
	}
	if uid != -1 {
		err = errors.Join(err, file.Chown(uid, -1))
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return token, nil
}
