package loop

import (
	"errors"
	"path/filepath"

	"github.com/scalws/scalws/agent/internal/layout"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/units"
)

// revisionFiles stands for a revision that has, or is about to have, files.
type revisionFiles struct {
	// pins counts the prepared changes that may use it.
	pins int
	// written says that this agent has written what its units read as they start.
	written, hasCompileCache bool
}

// AdoptFiles takes over the revisions that an earlier agent left: those among these unit files,
// and those with an environment, since no unit file is named after a job's.
func (l *Loop) AdoptFiles(names []string) {
	for _, name := range names {
		if ref, ok := units.ParseName(name); ok && ref.Revision != "" {
			l.filesOf(ref.Revision)
		}
	}
	for _, revision := range l.Host.Disk.List(l.Host.EnvDir(l.ID, "")) {
		l.filesOf(revision)
	}
}

func (l *Loop) filesOf(revision string) *revisionFiles {
	if l.revisions[revision] == nil {
		l.revisions[revision] = &revisionFiles{}
	}
	return l.revisions[revision]
}

// Pin keeps a revision's files until Unpin, and has them removed once it is unused after that.
func (l *Loop) Pin(revision string) { l.filesOf(revision).pins++ }

// Unpin undoes one Pin.
func (l *Loop) Unpin(revision string) { l.revisions[revision].pins-- }

// WriteRevision writes what all of a revision's units read, unless that is done. It goes
// before each start, so that a full disk fails a start, which is reported and tried again.
func (l *Loop) WriteRevision(rev *runtimes.Revision) error {
	files := l.filesOf(rev.ID)
	if files.written {
		return nil
	}
	err := l.WriteEnv(rev.ID, layout.EnvFile, rev.Env)
	if err == nil && rev.ServerConfig != "" {
		err = l.writeServerConfig(rev)
	}
	if err == nil && rev.Preloads() {
		err = l.writeTemplateModules(rev)
	}
	files.written = err == nil
	return err
}

func (l *Loop) writeServerConfig(rev *runtimes.Revision) error {
	uid, err := tenant.UID(rev.User)
	if err != nil {
		return err
	}
	path := l.Host.ServerConfig(l.ID, rev.ID)
	if err := l.Host.Disk.Write(path, []byte(rev.ServerConfig), 0o600); err != nil {
		return err
	}
	return l.Host.Disk.Chown(path, uid, -1)
}

func (l *Loop) writeTemplateModules(rev *runtimes.Revision) error {
	dir := l.Host.TemplateModules(l.ID, rev.ID)
	err := l.Host.Disk.MkdirAll(dir, 0o755)
	for name, text := range runtimes.TemplateModules() {
		err = errors.Join(err, l.Host.Disk.Write(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return err
}

// MakeCompileCache gives the tenant a directory that lasts as long as the revision. Workers boot without it, only slower.
func (l *Loop) MakeCompileCache(rev *runtimes.Revision) {
	files, dir := l.filesOf(rev.ID), l.Host.CompileCache(l.ID, rev.ID)
	if files.hasCompileCache {
		return
	}
	files.hasCompileCache = true
	uid, err := tenant.UID(rev.User)
	if err == nil {
		err = errors.Join(l.Host.Disk.MkdirAll(filepath.Dir(dir), 0o755), l.Host.Disk.MkdirAll(dir, 0o700), l.Host.Disk.Chown(dir, uid, -1))
	}
	if err != nil {
		l.Logf("make the compile cache: %v", err)
	}
}

// WriteEnv writes a file of a revision's environment. Values stay out of unit files and their properties, which anyone can read.
func (l *Loop) WriteEnv(revision, name string, env map[string]string) error {
	text, err := units.EnvironmentFile(env)
	if err != nil {
		return err
	}
	path := filepath.Join(l.Host.EnvDir(l.ID, revision), name)
	if err := l.Host.Disk.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return l.Host.Disk.Write(path, []byte(text), 0o600)
}

// RemoveRevisions deletes the files of those that are neither pinned nor in use.
func (l *Loop) RemoveRevisions(inUse func(revision string) bool) {
	for id, files := range l.revisions {
		if files.pins > 0 || inUse(id) {
			continue
		}
		h := l.Host
		_ = h.Disk.Remove(filepath.Join(h.RuntimeRoot, layout.SlotsDir(l.ID, id))) // systemd has emptied it, if it made it
		err := h.Units.Remove(units.RevisionFiles(l.TenantName, l.Name, id)...)
		for _, path := range []string{h.EnvDir(l.ID, id), h.ServerConfig(l.ID, id), h.TemplateModules(l.ID, id), h.CompileCache(l.ID, id)} {
			err = errors.Join(err, h.Disk.RemoveAll(path))
		}
		if err != nil {
			l.Logf("remove revision %s: %v", id, err)
		}
		delete(l.revisions, id)
	}
}

// RemoveFiles deletes all revisions, and then the owner's directories and its tenant's, where they are empty.
func (l *Loop) RemoveFiles() {
	l.RemoveRevisions(func(string) bool { return false })
	for _, dir := range l.Host.Dirs(l.ID) {
		_ = l.Host.Disk.Remove(dir)
		_ = l.Host.Disk.Remove(filepath.Dir(dir))
	}
}
