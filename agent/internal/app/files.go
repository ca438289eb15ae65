package app

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/layout"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/units"
)

// Render returns the unit files of an app that starts now.
func Render(l layout.Layout, cfg *config.App, owner runtimes.Owner) ([]units.File, error) {
	rs, _, err := resolve(cfg, owner, nil, 0)
	if err != nil {
		return nil, err
	}
	return render(l, cfg, owner.UserName(), rs, cfg.Workers.StopTimeout, new(socketOf(cfg)))
}

func socketOf(cfg *config.App) units.Socket {
	return units.Socket{Tenant: cfg.Tenant, App: cfg.Name, Listen: cfg.Listen, Group: cfg.ListenGroup}
}

// render leaves out the socket's file if socket is nil.
func render(l layout.Layout, cfg *config.App, user string, rs revisions, stopTimeout time.Duration, socket *units.Socket) ([]units.File, error) {
	var all []interface{ Render() (units.File, error) }
	if socket != nil {
		all = append(all, socket)
	}
	var roots []string
	for _, rev := range rs {
		roots = append(append(roots, rev.Directory), rev.Follow...)
	}
	for _, dir := range cfg.Static {
		roots = append(roots, cfg.Runtime.Path(dir))
	}
	all = append(all, units.Proxy{
		Tenant: cfg.Tenant, App: cfg.Name, User: user, Readable: roots, StopTimeout: stopTimeout,
		Command: []string{l.Proxy, "--control", l.ControlDir(cfg.ID())},
	})
	for _, rev := range rs {
		env := l.EnvDir(cfg.ID(), rev.ID)
		slot := units.Slot{
			Tenant: cfg.Tenant, App: cfg.Name, Revision: rev.ID, User: rev.User,
			Directory: rev.Directory, Writable: rev.Writable, Command: rev.Argv(l.ServerConfig(cfg.ID(), rev.ID)),
			StopTimeout: stopTimeout, StopSignal: rev.StopSignal, SignalAll: rev.MayBeWrapped(),
			EnvFile: filepath.Join(env, layout.EnvFile), SlotEnvDir: env, RuntimeDir: layout.SlotsDir(cfg.ID(), rev.ID),
		}
		if rev.Runtime.Type == config.Node {
			slot.CompileCache = l.CompileCache(cfg.ID(), rev.ID)
		}
		if rev.Preloads() {
			socket := l.TemplateSocket(cfg.ID(), rev.ID)
			if err := layout.CheckSocketPath(socket); err != nil {
				return nil, fmt.Errorf("%s: its template: %w", cfg.ID(), err)
			}
			slot.Forked, slot.Command = true, append([]string{l.ForkProgram(), "--agent", l.ForkSocket(cfg.ID()), "--template", socket, "--"}, slot.Command...)
			all = append(all, units.ForkTemplate{Slot: slot, Command: rev.TemplateArgv(l.TemplateModules(cfg.ID(), rev.ID), socket)})
		}
		all = append(all, slot)
	}
	var files []units.File
	for _, unit := range all {
		file, err := unit.Render()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cfg.ID(), err)
		}
		files = append(files, file)
	}
	return files, nil
}
