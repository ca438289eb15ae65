package units

import (
	"fmt"
	"math"
)

const maxCPUPercent = 1_000_000

// Limits bound a unit. Zero, or nil for swap, is no limit.
type Limits struct {
	MemoryBytes       uint64
	SwapBytes         *uint64
	CPUPercent, Tasks int
}

func (l Limits) render(b *builder) {
	b.check(l.check())
	if l.MemoryBytes > 0 {
		b.set("MemoryMax", l.MemoryBytes)
	}
	if l.SwapBytes != nil {
		b.set("MemorySwapMax", *l.SwapBytes)
	}
	if l.CPUPercent > 0 {
		b.set("CPUQuota", fmt.Sprintf("%d%%", l.CPUPercent))
	}
	if l.Tasks > 0 {
		b.set("TasksMax", l.Tasks)
	}
}

// systemd ignores a limit that is out of range, leaving the unit with none.
func (l Limits) check() error {
	switch {
	case l.MemoryBytes > math.MaxInt64:
		return fmt.Errorf("memory limit of %d bytes must be below 8E", l.MemoryBytes)
	case l.SwapBytes != nil && *l.SwapBytes > math.MaxInt64:
		return fmt.Errorf("swap limit of %d bytes must be below 8E", *l.SwapBytes)
	case l.CPUPercent < 0 || l.CPUPercent > maxCPUPercent:
		return fmt.Errorf("CPU limit %d%% must be from 0 to %d%%", l.CPUPercent, maxCPUPercent)
	case l.Tasks < 0:
		return fmt.Errorf("task limit %d must not be negative", l.Tasks)
	}
	return nil
}
