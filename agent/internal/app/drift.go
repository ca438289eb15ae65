package app

import (
	"fmt"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/drift"
	"github.com/scalws/scalws/agent/internal/wire"
)

// drift locks, and warns if the serving release is no longer on disk as it was deployed. It looks outside the lock.
func (a *App) drift() (warnings []string) {
	var serving revisions
	var deployed time.Time
	a.loop.Locked(func() {
		if !a.halted() && a.intent.Serving != nil {
			serving, deployed = a.intent.Serving.Revisions, a.intent.Serving.Time
		}
	})
	for _, rev := range serving {
		code := drift.Code{Dir: rev.Directory, Since: deployed}
		if rev.Runtime.Type == config.PHPFPM {
			code.Since = time.Time{} // PHP reads its files anew, so all requests run the same code
		}
		switch found := a.loop.Host.Drift(code); {
		case found.Gone:
			warnings = append(warnings, fmt.Sprintf("The directory of revision %s, %s, is gone, so no new slot can start. Put it back, or run scalwsctl restart %s.",
				rev.ID, rev.Directory, a.loop.ID))
		case found.Changed != "":
			warnings = append(warnings, fmt.Sprintf("%s was changed in place after revision %s was deployed, so new slots may run other code than the rest. Run scalwsctl restart %s.",
				wire.Printable(found.Changed, wire.MaxDetail), rev.ID, a.loop.ID))
		}
	}
	return warnings
}
