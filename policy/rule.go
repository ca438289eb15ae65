package policy

import "time"

// rule is a direction in which the target can move.
type rule string

const (
	scaleUp   rule = "scale_up"
	scaleDown rule = "scale_down"
)

// ruleFor names the rule that moves the target by a non-zero amount.
func ruleFor(by int) rule {
	if by > 0 {
		return scaleUp
	}
	return scaleDown
}

func (r rule) opposite() rule {
	if r == scaleUp {
		return scaleDown
	}
	return scaleUp
}

// setting names one of a pair of settings, such as up_windows or down_windows.
func (r rule) setting(suffix string) string {
	if r == scaleUp {
		return "scaling.up_" + suffix
	}
	return "scaling.down_" + suffix
}

func (rs *Rules) windows(r rule) int {
	if r == scaleUp {
		return max(rs.UpWindows, 1)
	}
	return max(rs.DownWindows, 1)
}

func (rs *Rules) cooldown(r rule) time.Duration {
	if r == scaleUp {
		return rs.UpCooldown
	}
	return rs.DownCooldown
}

func (rs *Rules) rollsBack(r rule) bool {
	return rs.Rollback == RollbackAll || rs.Rollback == RollbackScaleDown && r == scaleDown
}
