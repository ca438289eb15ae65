package admin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
)

const systemTokenDir = "/run/scalws/tokens"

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

// writeToken renames into place, so that a leftover file lends the new token
// neither its mode nor its owner.
func writeToken(path string) (string, error) {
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
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return token, nil
}

func tokenOwner() Caller {
	if u, err := user.Current(); err == nil {
		return Caller{Name: u.Username}
	}
	return Caller{Name: fmt.Sprintf("uid %d", os.Getuid())}
}
