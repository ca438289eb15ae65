package cgroupfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// write makes one write(2) to a group's file, and returns the kernel's answer.
//
// The library's WriteFile can block for ever. Where openat2 is refused, as under
// RestrictSUIDSGID=, it opens the file for Go's poller, which takes EAGAIN to mean
// "wait until writable" and waits for an event that a cgroup file never sends.
func write(dir, file, text string) error {
	// A unit that is not running has an empty path below Root, and in a container Root can be frozen.
	if filepath.Clean(dir) == Root {
		return ErrGone
	}
	f, err := cgroups.OpenFile(dir, file, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		if _, err := syscall.Write(int(f.Fd()), []byte(text)); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// set writes one of a controller's files, and names the cause of a failure.
func set(dir, controller, file, text string) error {
	if err := write(dir, file, text); err != nil {
		return fmt.Errorf("write %s of %s: %w", file, dir, cause(dir, controller, err))
	}
	return nil
}
