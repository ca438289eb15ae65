package agent

import (
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/render"
	"github.com/scalws/scalws/units"
)

// Render returns the unit files that a new agent would install, and changes nothing.
func Render(cfg *config.Config, user bool) ([]units.File, error) { return render.Units(cfg, user) }
