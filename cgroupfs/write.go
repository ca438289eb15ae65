package cgroupfs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// write returns the kernel's answer to a write to a group's file, even if that is EAGAIN.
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
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var answer error
	err = raw.Write(func(fd uintptr) (done bool) {
		for answer = syscall.EINTR; errors.Is(answer, syscall.EINTR); {
			_, answer = syscall.Write(int(fd), []byte(text))
		}
		return true
	})
	return cmp.Or(err, answer)
}

// set writes one of a controller's files, and names the cause of a failure.
func set(dir, controller, file, text string) error {
	if err := write(dir, file, text); err != nil {
		return fmt.Errorf("write %s of %s: %w", file, dir, cause(dir, controller, err))
	}
	return nil
}
