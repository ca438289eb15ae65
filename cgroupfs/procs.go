package cgroupfs

import "github.com/opencontainers/runc/libcontainer/cgroups"

// Processes lists the PIDs in a cgroup and those below it.
func Processes(dir string) ([]int, error) { return cgroups.GetAllPids(dir) }
