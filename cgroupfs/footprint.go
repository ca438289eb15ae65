package cgroupfs

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// Footprint returns the memory that a group's processes have to themselves, and that together with
// their share of the pages which they have in common with others. Without the memory controller, it asks each process.
func Footprint(dir string) (own, all uint64, err error) {
	m, err := ReadMemory(dir)
	if errors.Is(err, ErrNoController) {
		return mappedFootprint(dir)
	}
	var files uint64
	if err == nil {
		err = readKeys(dir, "memory.stat", key{"file", &files})
	}
	return m.CurrentBytes - min(files, m.CurrentBytes), m.WorkingSetBytes(), err
}

func mappedFootprint(dir string) (own, all uint64, err error) {
	pids, err := Processes(dir)
	for _, pid := range pids {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)) // one that has exited since has none
		for line := range strings.Lines(string(text)) {
			var name string
			var kibibytes uint64
			_, _ = fmt.Sscan(line, &name, &kibibytes) // the heading has no number
			switch name {
			case "Private_Dirty:":
				own += kibibytes << 10
			case "Pss:":
				all += kibibytes << 10
			}
		}
	}
	return own, all, err
}
