package doctor

import (
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/scalws/scalws/cgroupfs"
	"github.com/scalws/scalws/units"
)

const oldestSystemd = 252

// checkSystemd returns the directory of the manager's cgroup.
func (e *examination) checkSystemd() string {
	var about units.About
	var err error
	if e.manager, err = units.Connect(e.ctx, e.user); err == nil {
		about, err = e.manager.About(e.ctx)
	}
	switch {
	case err != nil:
		e.found(Fault, "systemd", "run scalws on a host that was booted with systemd and has dbus; to try it out, use scalwsd --sandbox", "%v", err)
	case about.Major() < oldestSystemd:
		e.found(Fault, "systemd", "upgrade to Debian 12, Ubuntu 24.04, RHEL 9.2 or later", "version %s is older than %d", about.Version, oldestSystemd)
	default:
		e.found(OK, "systemd", "", "version %s answers", about.Version)
	}
	return filepath.Join(cgroupfs.Root, about.ControlGroup)
}

func (e *examination) checkCgroups(dir string) {
	have, err := cgroupfs.Controllers(dir)
	if errors.Is(err, cgroupfs.ErrV1) {
		e.found(Fault, "cgroups", "add systemd.unified_cgroup_hierarchy=1 to the kernel's command line, and reboot", "this host has cgroup v1, where scalws cannot read a tenant's memory")
		return
	} else if err != nil {
		e.found(Fault, "cgroups", "mount cgroup2 at "+cgroupfs.Root, "%v", err)
		return
	}
	e.found(OK, "cgroups", "", "cgroup v2 is mounted")
	for _, c := range []struct{ name, limit string }{{"memory", "memory"}, {"cpu", "cpu"}, {"pids", "tasks"}} {
		fix := "add cgroup_enable=" + c.name + " to the kernel's command line, or remove cgroup_disable, and reboot; in a container, have the host delegate it"
		if e.user {
			fix = "set Delegate=memory cpu pids with sudo systemctl edit user@.service, and log in again"
		}
		if slices.Contains(have, c.name) {
			e.found(OK, "cgroups", "", "the %s controller is there", c.name)
		} else {
			e.found(Warning, "cgroups", fix, "there is no %s controller, so limits.%s is not enforced", c.name, c.limit)
		}
	}
}

func (e *examination) checkSwap() {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err == nil && info.Totalswap > 0 {
		e.found(OK, "swap", "", "%d MiB", uint64(info.Unit)*info.Totalswap>>20)
		return
	}
	e.found(Warning, "swap", "add compressed swap in memory: sudo apt install systemd-zram-generator, or sudo dnf install zram-generator",
		"there is none, so standbys and suspended sessions keep most of their memory; zram would take it")
}
