package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// programs are the paths of what runs beside the command.
type programs struct{ manager, journald, bus string }

// Available returns nil if a sandbox can start here, and otherwise everything
// that is missing and how to get it.
func Available() error {
	_, programsErr := findPrograms()
	_, cgroupErr := branchParent()
	var missing []string
	for _, err := range []error{programsErr, cgroupErr, checkMachineID(), checkPrivilege()} {
		if err != nil {
			missing = append(missing, strings.Split(err.Error(), "\n")...)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the sandbox cannot start here:\n  %s", strings.Join(missing, "\n  "))
}

func findPrograms() (programs, error) {
	var errs []error
	find := func(name, pkg string, paths ...string) string {
		for _, path := range paths {
			if found, err := exec.LookPath(path); err == nil {
				return found
			}
		}
		errs = append(errs, fmt.Errorf("%s is missing: install the package %s", name, pkg))
		return ""
	}
	found := programs{
		manager:  find("systemd", "systemd", "/usr/lib/systemd/systemd", "/lib/systemd/systemd"),
		journald: find("systemd-journald", "systemd", "/usr/lib/systemd/systemd-journald", "/lib/systemd/systemd-journald"),
		bus:      find("dbus-daemon", "dbus-daemon", "/usr/bin/dbus-daemon", "dbus-daemon"),
	}
	return found, errors.Join(errs...)
}

// checkMachineID accepts an empty file, which the sandbox mounts an ID over.
func checkMachineID() error {
	if _, err := os.Stat(machineIDFile); err != nil {
		return fmt.Errorf("%s is missing: run systemd-machine-id-setup as root", machineIDFile)
	}
	return nil
}

func checkPrivilege() error {
	if os.Geteuid() != 0 {
		return checkUserNamespaces()
	}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("read capabilities: %w", err)
	}
	if sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0 {
		return errors.New("root lacks CAP_SYS_ADMIN, which namespaces need: start the container with --privileged")
	}
	return nil
}

func checkUserNamespaces() error {
	for _, off := range []struct{ setting, value string }{
		{"user.max_user_namespaces", "0"},
		{"kernel.unprivileged_userns_clone", "0"},
		{"kernel.apparmor_restrict_unprivileged_userns", "1"},
	} {
		value, err := os.ReadFile("/proc/sys/" + strings.ReplaceAll(off.setting, ".", "/"))
		if err == nil && strings.TrimSpace(string(value)) == off.value {
			return fmt.Errorf("user namespaces are off (sysctl %s = %s): run as root", off.setting, off.value)
		}
	}
	return nil
}
