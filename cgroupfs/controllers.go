package cgroupfs

import (
	"strings"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// Controllers lists those that a group can hand down. Its error may wrap ErrV1 or ErrGone.
func Controllers(dir string) ([]string, error) {
	text, err := cgroups.ReadFile(dir, "cgroup.controllers")
	if err != nil {
		return nil, diagnose(dir, "controllers", err)
	}
	return strings.Fields(text), nil
}
