package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// SetFrozen writes cgroup.freeze for a process of the bed, so that neither the agent nor systemd is told.
func (b *Bed) SetFrozen(pid int, frozen bool) {
	b.t.Helper()
	groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	b.Must(err)
	_, group, _ := strings.Cut(string(groups), "0::")
	value := "0"
	if frozen {
		value = "1"
	}
	b.Must(os.WriteFile(filepath.Join("/sys/fs/cgroup", strings.TrimSpace(group), "cgroup.freeze"), []byte(value), 0))
}
