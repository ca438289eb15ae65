package cgroupfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// Processes lists the PIDs in a cgroup and those below it.
func Processes(dir string) ([]int, error) { return cgroups.GetAllPids(dir) }

// OfProcess returns the directory of the cgroup that a process is in.
func OfProcess(pid int) (string, error) {
	paths, err := cgroups.ParseCgroupFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	return filepath.Join(Root, paths[""]), err
}

// Move puts a process into a cgroup. The memory that it has so far stays charged to the one that it leaves.
func Move(pid int, dir string) error {
	if pid <= 0 {
		return fmt.Errorf("move the process %d: no such process", pid) // the kernel takes 0 for the writer
	}
	if err := write(dir, "cgroup.procs", strconv.Itoa(pid)); err != nil {
		return fmt.Errorf("move the process %d to %s: %w", pid, dir, err)
	}
	return nil
}

// ResidentBytes adds up the resident memory of a cgroup's Processes. It needs no
// memory controller, but counts a shared page once for each process that maps it.
func ResidentBytes(dir string) (uint64, error) {
	pids, err := Processes(dir)
	if err != nil {
		return 0, err
	}
	var pages uint64
	for _, pid := range pids {
		path := fmt.Sprintf("/proc/%d/statm", pid)
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
			continue // it has exited since
		} else if err != nil {
			return 0, err
		}
		var size, resident uint64
		if _, err := fmt.Sscan(string(text), &size, &resident); err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		pages += resident
	}
	return pages * uint64(os.Getpagesize()), nil
}
