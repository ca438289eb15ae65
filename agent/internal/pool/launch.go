package pool

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net"
	"path/filepath"
	"strings"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/layout"
	"github.com/scalws/scalws/agent/internal/loop"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/units"
)

// launch makes a session of the present revision, and starts it.
func (p *Pool) launch(identity, unit string) {
	l, rev, account := p.loop, p.intent.Revision, p.account
	s := &session{Revision: rev.ID, identity: identity, launched: l.Now, unit: unit}
	p.intent.Sessions[identity] = s
	l.Save()
	err := p.prepare(s, rev)
	start := func(ctx context.Context, unit string) error {
		if err == nil {
			err = giveDirectory(ctx, account, rev, identity)
		}
		if err != nil {
			return err
		}
		return l.Host.Systemd.Start(ctx, unit)
	}
	l.Run(unit, loop.JobTimeout, start, func(err error) {
		if err != nil && !s.Ending {
			p.lose(s, "did not start: "+err.Error())
		}
	})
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
	if err := cmp.Or(p.loop.WriteRevision(rev), p.loop.Host.Disk.MkdirAll(socketsDir(p.loop.Host.Layout, p.loop.ID), 0o755)); err != nil {
		return err
	}
	var port string
	if rev.Runtime.Socket == config.TCP {
		if s.Endpoint, err = p.loop.Host.Ports.Take(); err != nil {
			return err
		}
		_, port, _ = net.SplitHostPort(s.Endpoint)
	} else {
		dir, disk := p.socketDir(s), p.loop.Host.Disk
		s.Endpoint = filepath.Join(dir, "sock")
		port = s.Endpoint
		// Afresh, since a crashed session's socket would keep this one from binding.
		if err := errors.Join(layout.CheckSocketPath(port), disk.RemoveAll(dir), disk.MkdirAll(dir, 0o700), disk.Chown(dir, p.account.UID, p.account.GID)); err != nil {
			return err
		}
	}
	return p.loop.WriteEnv(s.Revision, envFile(s), map[string]string{"PORT": port, "SCALWS_IDENTITY": s.identity})
}

func socketsDir(l layout.Layout, id string) string {
	return filepath.Join(l.RuntimeRoot, layout.SlotsDir(id, ""))
}

// socketDir has a name of fixed length, however long the identity.
func (p *Pool) socketDir(s *session) string {
	sum := sha256.Sum256([]byte(s.unit))
	return filepath.Join(socketsDir(p.loop.Host.Layout, p.loop.ID), hex.EncodeToString(sum[:8]))
}

// envFile is relative to the directory of its revision's environment.
func envFile(s *session) string {
	return filepath.Join(sessionEnvDir, units.SessionEnvFile(s.identity))
}

// forget removes what a stopped session leaves, but for its working directory.
func (p *Pool) forget(s *session) {
	p.loop.Host.Ports.Release(s.Endpoint)
	p.loop.Host.Boots.Done(s.unit, false)
	if err := p.loop.Host.Disk.RemoveAll(p.socketDir(s)); err != nil {
		p.loop.Logf("%v", err)
	}
	delete(p.intent.Sessions, s.identity)
	p.loop.Save()
	for identity, other := range p.intent.Sessions {
		if other.process.PID == 0 && units.SessionEnvFile(identity) == units.SessionEnvFile(s.identity) {
			return // the file is another's by now
		}
	}
	_ = p.loop.Host.Disk.Remove(filepath.Join(p.loop.Host.EnvDir(p.loop.ID, s.Revision), envFile(s)))
}
