package sandbox

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const machineIDFile = "/etc/machine-id"

func mountPrivate() error {
	// Often a link into /run, and workers should still resolve names.
	resolvPath, _ := filepath.EvalSymlinks("/etc/resolv.conf")
	resolv, _ := os.ReadFile(resolvPath)

	const plain = unix.MS_NOSUID | unix.MS_NODEV
	type mount struct {
		kind, target, options string
		flags                 uintptr
	}
	mounts := []mount{
		{"", "/", "", unix.MS_REC | unix.MS_PRIVATE},
		{"proc", "/proc", "", plain | unix.MS_NOEXEC},
		// Hides any v1 hierarchy; and cgroup2 cannot be mounted right on top of itself.
		{"tmpfs", cgroupRoot, "", plain},
		{"cgroup2", cgroupRoot, "", plain | unix.MS_NOEXEC},
		{"tmpfs", "/run", "mode=755", plain},
	}
	// journalctl would mix the machine's entries with ours.
	if _, err := os.Stat("/var/log/journal"); err == nil {
		mounts = append(mounts, mount{"tmpfs", "/var/log/journal", "mode=755", plain})
	}
	for _, m := range mounts {
		if err := unix.Mount("none", m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s privately: %w", m.target, err)
		}
	}
	if strings.HasPrefix(resolvPath, "/run/") {
		if err := writeFile(resolvPath, string(resolv)); err != nil {
			return err
		}
	}
	return provideMachineID()
}

// provideMachineID serves container images, which leave the ID to the first boot.
func provideMachineID() error {
	const idBytes = 16
	if id, _ := os.ReadFile(machineIDFile); len(id) >= 2*idBytes {
		return nil
	}
	id := make([]byte, idBytes)
	rand.Read(id)
	if err := writeFile("/run/machine-id", fmt.Sprintf("%x\n", id)); err != nil {
		return err
	}
	if err := unix.Mount("/run/machine-id", machineIDFile, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount %s privately: %w", machineIDFile, err)
	}
	return nil
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}
