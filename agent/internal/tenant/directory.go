package tenant

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// GiveDirectory makes a missing directory for the tenant where only root may.
// Anywhere else the tenant's own process makes it, and root follows none of its paths.
func (a Account) GiveDirectory(ctx context.Context, path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Lstat(parent); os.IsNotExist(err) {
		parent = filepath.Dir(parent)
	}
	if _, err := os.Lstat(path); a.Name == "" || err == nil || !onlyRootControls(parent) {
		return nil
	}
	// Through the environment, since systemd would expand a dollar in an argument.
	err := runSetup(ctx, []string{"NEW=" + path}, "install", "-d", "-m", "0700", "-o", strconv.Itoa(a.UID), "-g", strconv.Itoa(a.GID), "${NEW}")
	if err != nil {
		return fmt.Errorf("make its directory: %w", err)
	}
	return nil
}
