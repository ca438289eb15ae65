package units

import (
	"context"
	"regexp"
	"strconv"

	"github.com/godbus/dbus/v5"
)

// About describes a manager.
type About struct {
	// Version is free text, such as "252.39-1~deb12u1" or "v255".
	Version string
	// ControlGroup is empty for the system's.
	ControlGroup string
}

var firstNumber = regexp.MustCompile(`\d+`)

// Major is the release's number, or 0.
func (a About) Major() int {
	n, _ := strconv.Atoi(firstNumber.FindString(a.Version))
	return n
}

// About asks the manager about itself.
func (m *Manager) About(ctx context.Context) (about About, err error) {
	err = m.call(ctx, func(l *link) error {
		return readProperties(ctx, l.bus.Object(systemdName, managerPath),
			[]property{{managerIface, "Version", &about.Version}, {managerIface, "ControlGroup", &about.ControlGroup}})
	})
	return about, wrap("query", "systemd", err)
}

// Listens returns the addresses of a loaded socket unit.
func (m *Manager) Listens(ctx context.Context, socket string) (addresses []string, err error) {
	var ports []struct{ Type, Address string }
	err = m.call(ctx, func(l *link) error {
		var object dbus.ObjectPath
		if err := l.bus.Object(systemdName, managerPath).CallWithContext(ctx, managerIface+".GetUnit", 0, socket).Store(&object); err != nil {
			return err
		}
		return readProperties(ctx, l.bus.Object(systemdName, object), []property{{systemdName + ".Socket", "Listen", &ports}})
	})
	for _, port := range ports {
		addresses = append(addresses, port.Address)
	}
	return addresses, wrap("query", socket, err)
}
