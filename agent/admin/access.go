package admin

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/scalws/scalws/agent/internal/sockets"
)

// sudoHeader names the person behind root, for the audit log.
const sudoHeader = "Scalws-Sudo-User"

// An Operator is a Unix user who may steer some tenants, and no others.
type Operator struct {
	Name    string
	UID     int
	Tenants []string
}

// keyring holds digests, so that the time a look-up takes says nothing of a token.
type keyring struct {
	path  string
	admin [sha256.Size]byte

	mu        sync.Mutex
	operators map[[sha256.Size]byte]Operator
}

func digest(token string) [sha256.Size]byte { return sha256.Sum256([]byte(token)) }

// SetOperators gives each operator a token that only they can read, and
// withdraws those of the rest. One who stays keeps their token.
func (s *Server) SetOperators(operators []Operator) error {
	k := s.keys
	k.mu.Lock()
	defer k.mu.Unlock()
	var errs []error
	wanted := map[int]Operator{}
	for _, o := range operators {
		wanted[o.UID] = o
	}
	for key, was := range k.operators {
		if now, ok := wanted[was.UID]; ok {
			k.operators[key] = now
			delete(wanted, was.UID)
			continue
		}
		delete(k.operators, key)
		if err := os.Remove(operatorTokenPath(k.path, was.UID)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	for _, o := range wanted {
		token, err := writeToken(operatorTokenPath(k.path, o.UID), o.UID, -1)
		if err != nil {
			errs = append(errs, fmt.Errorf("write the token of the operator %s: %w", o.Name, err))
			continue
		}
		k.operators[digest(token)] = o
	}
	return errors.Join(errs...)
}

// authorise says whether r's token opens the tenant, or with "" the whole host.
// Only a route that calls caller pays for finding out who sent it.
func (k *keyring) authorise(r *http.Request, tenant string) (caller func() Caller, status int, refusal string) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	key := digest(strings.TrimSpace(token))
	k.mu.Lock()
	operator, isOperator := k.operators[key]
	k.mu.Unlock()
	switch {
	case !strings.EqualFold(scheme, "Bearer") || key != k.admin && !isOperator:
		return nil, http.StatusUnauthorized, "this needs the agent's bearer token"
	case !isOperator:
		return func() Caller { return Caller{Name: sender(r)} }, http.StatusOK, ""
	case !slices.Contains(operator.Tenants, tenant):
		return nil, http.StatusForbidden, fmt.Sprintf(
			"access denied: %s is an operator of %s alone; this needs root, or the group %s", operator.Name, strings.Join(operator.Tenants, " and "), adminGroup)
	}
	return func() Caller { return Caller{Name: operator.Name} }, http.StatusOK, ""
}

// sender asks the kernel whose socket a request came from, since many share the admin token.
func sender(r *http.Request) string {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	to, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if err != nil || !ok {
		return "admin"
	}
	uid, err := sockets.Owner(from, to.AddrPort())
	if err != nil {
		return "admin"
	}
	name := strconv.Itoa(int(uid))
	if u, err := user.LookupId(name); err == nil {
		name = u.Username
	}
	if claimed := r.Header.Get(sudoHeader); uid == 0 && claimed != "" {
		if u, err := user.Lookup(claimed); err == nil && u.Uid != "0" {
			return u.Username + " (as root)"
		}
	}
	return name
}
