package pool

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/units"
)

// launch makes a session of the present revision, and returns the job that starts it.
func (p *Pool) launch(identity string, now time.Time) func() {
	rev, account := p.intent.Revision, p.account
	s := &session{Revision: rev.ID, identity: identity, launched: now, unit: units.SessionName(p.cfg.Tenant, p.cfg.Name, rev.ID, identity)}
	p.intent.Sessions[identity], p.unsaved = s, true
	err := p.prepare(s, rev)
	job := func(ctx context.Context, unit string) error {
		if err == nil {
			err = giveDirectory(ctx, account, rev, identity)
		}
		if err != nil {
			return err
		}
		return p.host.Manager.Start(ctx, unit)
	}
	return func() {
		p.tracker.Run(s.unit, jobTimeout, job, func(err error) {
			if err != nil && !s.Ending {
				p.lose(s, "did not start: "+err.Error())
			}
		})
	}
}

// giveDirectory hands over the highest directory that is the identity's alone.
func giveDirectory(ctx context.Context, account tenant.Account, rev *runtimes.Revision, identity string) error {
	before, after, found := strings.Cut(rev.OwnDirectory, units.IdentityVariable)
	if !found {
		return nil
	}
	rest, _, _ := strings.Cut(after, "/")
	own := before + identity + strings.ReplaceAll(rest, units.IdentityVariable, identity)
	return account.GiveDirectory(ctx, filepath.Join(rev.Directory, own))
}

func (p *Pool) prepare(s *session, rev *runtimes.Revision) (err error) {
	var port string
	if rev.Runtime.Socket == config.TCP {
		if s.Endpoint, err = p.host.Ports.Take(); err != nil {
			return err
		}
		_, port, _ = net.SplitHostPort(s.Endpoint)
	} else {
		dir := p.socketDir(s)
		s.Endpoint = filepath.Join(dir, "sock")
		port = s.Endpoint
		// Afresh, since a crashed session's socket would keep this one from binding.
		if err := errors.Join(host.CheckSocketPath(port), os.RemoveAll(dir), os.Mkdir(dir, 0o700), os.Chown(dir, p.account.UID, p.account.GID)); err != nil {
			return err
		}
	}
	return host.WriteEnv(p.envFile(s), map[string]string{"PORT": port, "SCALWS_IDENTITY": s.identity})
}

func socketsDir(layout host.Layout, id string) string {
	return filepath.Join(layout.RuntimeRoot, host.SlotsDir(id, ""))
}

// socketDir has a name of fixed length, however long the identity.
func (p *Pool) socketDir(s *session) string {
	sum := sha256.Sum256([]byte(s.unit))
	return filepath.Join(socketsDir(p.host.Layout, p.id), hex.EncodeToString(sum[:8]))
}

func (p *Pool) envFile(s *session) string {
	return filepath.Join(p.host.EnvDir(p.id, s.Revision), sessionEnvDir, units.SessionEnvFile(s.identity))
}

// forget removes what a stopped session leaves, but for its working directory.
func (p *Pool) forget(s *session) {
	p.host.Ports.Release(s.Endpoint)
	p.host.Boots.Done(s.unit, false)
	if err := os.RemoveAll(p.socketDir(s)); err != nil {
		p.logf("%v", err)
	}
	delete(p.intent.Sessions, s.identity)
	p.unsaved = true
	for identity, other := range p.intent.Sessions {
		if other.process.PID == 0 && units.SessionEnvFile(identity) == units.SessionEnvFile(s.identity) {
			return // the file is another's by now
		}
	}
	_ = os.Remove(p.envFile(s))
}
