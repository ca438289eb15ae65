package tenant

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/units"
)

// An Account is the Unix user that a tenant's units run as.
type Account struct {
	// Name is empty under a user manager, where all run as the caller.
	Name     string
	UID, GID int
	Groups   []int
}

// UserName returns Name.
func (a Account) UserName() string { return a.Name }

// UserName is the user that a tenant has under the system manager.
func UserName(t *config.Tenant) string {
	if t.User != "" {
		return t.User
	}
	return "scalws-" + t.Name
}

// FindAccount returns a tenant's user, and creates it if it is the tenant's own.
func FindAccount(ctx context.Context, t *config.Tenant, userManager bool) (Account, error) {
	if userManager {
		return Account{UID: os.Getuid(), GID: os.Getgid()}, nil
	}
	name := UserName(t)
	u, err := user.Lookup(name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		if t.User != "" {
			return Account{}, fmt.Errorf("tenant %s: there is no user %q in /etc/passwd; create it, or leave out `user` for one of the tenant's own", t.Name, name)
		}
		if err := createUser(ctx, name, t.Name); err != nil {
			return Account{}, err
		}
		u, err = user.Lookup(name)
	}
	if err != nil {
		return Account{}, fmt.Errorf("tenant %s: %w", t.Name, err)
	}
	return newAccount(u, t.Name)
}

// createUser makes a static user: a dynamic one's UID is recycled, and its files with it.
func createUser(ctx context.Context, name, tenant string) error {
	line := fmt.Sprintf(`u %s - "scalws tenant %s" %s`, name, tenant, units.HomeDir(tenant))
	if err := runSetup(ctx, nil, "systemd-sysusers", "--inline", line); err != nil {
		return fmt.Errorf("tenant %s: create the user %s: %w", tenant, name, err)
	}
	return nil
}

func newAccount(u *user.User, tenant string) (Account, error) {
	groups, err := u.GroupIds()
	if err != nil {
		return Account{}, fmt.Errorf("tenant %s: %w", tenant, err)
	}
	var ids []int
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return Account{}, fmt.Errorf("tenant %s: user %s: %w", tenant, u.Username, err)
		}
		ids = append(ids, id)
	}
	if ids[0] == 0 {
		return Account{}, fmt.Errorf("tenant %s: the user %s has UID 0, and workers never run as root; name another user", tenant, u.Username)
	}
	return Account{Name: u.Username, UID: ids[0], GID: ids[1], Groups: ids[2:]}, nil
}
