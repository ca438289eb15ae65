package agent

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"syscall"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/app"
	"github.com/scalws/scalws/agent/internal/sockets"
)

// contested is the part of an address that two apps may not be able to share: a path, or a port.
func contested(listen string) string {
	if _, port, err := net.SplitHostPort(listen); err == nil && !filepath.IsAbs(listen) {
		return port
	}
	return listen
}

func addresses(cfg *config.Config) map[string]string {
	byApp := map[string]string{}
	for _, app := range cfg.Apps() {
		byApp[app.ID()] = app.Listen
	}
	return byApp
}

// checkAddresses refuses a new address that another program holds, before the old one is given up.
func (a *agent) checkAddresses(cfg *config.Config) error {
	ours := map[string]bool{}
	for _, app := range a.allApps() {
		if lease, ok := app.Lease(); ok {
			ours[contested(lease.Listen)] = true
		}
	}
	before := addresses(a.config())
	var faults []error
	for _, app := range cfg.Apps() {
		if app.Listen == before[app.ID()] {
			continue
		}
		err := sockets.CheckFree(app.Listen)
		if err != nil && (!errors.Is(err, syscall.EADDRINUSE) || !ours[contested(app.Listen)]) {
			faults = append(faults, fmt.Errorf("%s: %w; choose another address, or find its holder with ss -lnp", app.ID(), err))
		}
	}
	return errors.Join(faults...)
}

// handOverAddresses makes an app wait for any other that is leaving its address.
func (a *agent) handOverAddresses(p *proposal) {
	wanted := addresses(p.cfg)
	leaving := map[string][]app.Lease{}
	for id, app := range a.allApps() {
		// A configured app with no change has a fault, and is left as it is.
		acts := p.changes[id] != nil || wanted[id] == ""
		if lease, ok := app.Lease(); ok && acts && lease.Listen != wanted[id] {
			key := contested(lease.Listen)
			leaving[key] = append(leaving[key], lease)
		}
	}
	for id, change := range p.changes {
		change.After = leaving[contested(wanted[id])]
	}
}
