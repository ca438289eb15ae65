package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/recording"
)

// Status asks nothing of systemd or the proxies, so it answers when they do not.
func (a *agent) Status() admin.Status {
	optimizer := a.config().Server.Optimizer
	status := admin.Status{
		Version: a.options.Version, Started: a.started.UTC(), Manager: a.manager(), Warnings: a.warnings(),
		Optimizer: admin.Optimizer{Enabled: optimizer.Enabled, IntervalSeconds: optimizer.Interval.Seconds(), JournalSize: a.host.Audit.Size()},
	}
	if status.Draining = a.host.Drained.Load(); status.Draining {
		status.Warnings = append(status.Warnings, drainWarning)
	}
	pressure := map[string]*float64{}
	tenants := a.allTenants()
	for _, name := range sortedKeys(tenants) {
		t := tenants[name].Status()
		status.Tenants = append(status.Tenants, t)
		if t.MemoryLimitBytes != nil {
			pressure[name] = new(float64(*t.MemoryBytes) / float64(max(*t.MemoryLimitBytes, 1)))
		}
	}
	members := membersOf[member](a)
	for _, id := range sortedKeys(members) {
		members[id].Report(&status)
	}
	for i, app := range status.Apps {
		status.Apps[i].MemoryPressure = pressure[tenantOf(app.ID)]
	}
	return status
}

func (a *agent) warnings() []string {
	warnings := slices.Concat(a.host.Store.Warnings(), a.host.Recorder.Warnings(), a.needsRestart())
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, warning := range a.configWarnings {
		warnings = append(warnings, "When the configuration was last read: "+strings.TrimPrefix(warning, warningPrefix))
	}
	if a.configError != "" {
		refused := "THE CONFIGURATION WAS REFUSED, and the last good config is serving. Mend it, then run scalwsctl reload.\n"
		warnings = append([]string{refused + a.configError}, warnings...)
	}
	return warnings
}

// Journal returns the audit entries after a number.
func (a *agent) Journal(app string, after uint64) ([]admin.Entry, error) {
	return a.host.Audit.Entries(app, after), nil
}

// History returns the latest windows.
func (a *agent) History(id string, last int) admin.History { return a.host.History.Last(id, last) }

// Export also serves an app that has left the configuration, while its recording lasts.
func (a *agent) Export(ctx context.Context, app string, since time.Time, w io.Writer) error {
	err := a.host.Recorder.Export(ctx, app, since, w)
	if errors.Is(err, recording.ErrNone) {
		if member, _ := config.SplitID(app); a.configured(member) {
			return nil
		}
		_, err = a.findApp(app)
	}
	return err
}

func (a *agent) findApp(id string) (*config.App, error) {
	cfg, err := a.config().FindApp(id)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", admin.ErrNotFound, err)
	}
	return cfg, nil
}
