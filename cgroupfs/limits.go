package cgroupfs

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// Limits says which limits the kernel enforces on a group itself.
type Limits struct{ Memory, Swap, CPU, Tasks bool }

// ReadLimits takes a controller that the group lacks for a limit that is not enforced.
func ReadLimits(dir string) (Limits, error) {
	var limits Limits
	for file, limited := range map[string]*bool{
		"memory.max": &limits.Memory, "memory.swap.max": &limits.Swap, "cpu.max": &limits.CPU, "pids.max": &limits.Tasks,
	} {
		text, err := cgroups.ReadFile(dir, file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Limits{}, diagnose(dir, "limits", err)
		}
		*limited = err == nil && !strings.HasPrefix(text, "max")
	}
	// Last, so that files which went with the group are not taken for missing controllers.
	if _, err := cgroups.ReadFile(dir, "cgroup.controllers"); err != nil {
		return Limits{}, diagnose(dir, "limits", err)
	}
	return limits, nil
}

// SetLimit writes one of a group's limits, such as memory.max, in the kernel's own form. Its error may wrap ErrNoController.
func SetLimit(dir, file, value string) error {
	controller, _, _ := strings.Cut(file, ".")
	return set(dir, controller, file, value)
}
