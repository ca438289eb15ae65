package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/admin"
)

// Only narrows s to the named app and its tenant.
func Only(s admin.Status, name string) (admin.Status, error) {
	app, err := s.FindApp(name)
	if err != nil {
		return s, err
	}
	s.Apps = []admin.App{app}
	s.Tenants = slices.DeleteFunc(slices.Clone(s.Tenants), func(t admin.Tenant) bool { return t.Name != tenantOf(app) })
	return s, nil
}

// Status prints the host's warnings, and then a block for each app.
func (p *Printer) Status(s admin.Status, now time.Time) {
	for _, warning := range s.Warnings {
		p.line(span{red, "WARNING: " + warning})
	}
	if len(s.Warnings) > 0 {
		p.line()
	}
	optimizer := "optimizer disabled"
	if s.Optimizer.Enabled {
		optimizer = fmt.Sprintf("deciding every %gs", s.Optimizer.IntervalSeconds)
	}
	p.Linef("scalwsd %s, %s manager, up %s, %s", s.Version, s.Manager, age(now.Sub(s.Started)), optimizer)
	if len(s.Apps) == 0 {
		p.Text("\nNo apps are configured. Add one, then run: scalwsctl reload")
	}
	tenants := make(map[string]admin.Tenant)
	for _, t := range s.Tenants {
		tenants[t.Name] = t
	}
	for _, app := range s.Apps {
		p.line()
		p.app(app, tenants[tenantOf(app)], now)
	}
}

func (p *Printer) app(app admin.App, tenant admin.Tenant, now time.Time) {
	dot := stateDot(app.State)
	p.line(dot, span{bold, " " + app.ID}, plain(" - "), span{dot.style, string(app.State)}, plain(lasting(app.Since, now)))
	p.field("Warning", yellow, slices.Concat(app.Warnings, tenant.Warnings)...)
	p.field("Listen", unstyled, app.Listen)
	p.field("Runtime", unstyled, runtime(app))
	p.field("Scaling", unstyled, scaling(app))
	p.field("Workers", unstyled, workers(app))
	p.field("Load", unstyled, load(app)...)
	p.field("Memory", unstyled, memory(app, tenant))
	p.field("Why", unstyled, app.Why...)
	if e := app.LastDecision; e != nil {
		p.field("Decision", unstyled, fmt.Sprintf("%s %s, %s ago", e.Event, Change(*e), age(now.Sub(e.Time))))
	}
	p.slots(app.Slots, tenant.Slice, now)
}

func (p *Printer) field(label string, s style, lines ...string) {
	label += ":"
	for _, line := range lines {
		p.line(plain(fmt.Sprintf("%12s ", label)), span{s, line})
		label = ""
	}
}

func (p *Printer) slots(slots []admin.Slot, slice string, now time.Time) {
	if len(slots) == 0 {
		p.field("Slots", unstyled, "none")
		return
	}
	p.field("Slots", unstyled, slice)
	for i, slot := range slots {
		branch, stem := "├─", "│ "
		if i == len(slots)-1 {
			branch, stem = "└─", "  "
		}
		rest := lasting(slot.Since, now)
		if slot.PID != 0 {
			rest += fmt.Sprintf(", PID %d, %d in flight", slot.PID, slot.InFlight)
		}
		if slot.Route != "" {
			rest += ", for " + slot.Route
		}
		p.line(plain(fmt.Sprintf("%12s %s%s ", "", branch, slot.Unit)), span{slotStyle(slot.State), string(slot.State)}, plain(rest))
		if slot.Detail != "" {
			p.Linef("%12s %s  %s", "", stem, slot.Detail)
		}
	}
}

func tenantOf(app admin.App) string {
	tenant, _, _ := strings.Cut(app.ID, "/")
	return tenant
}

func stateDot(state admin.AppState) span {
	switch state {
	case admin.AppRunning:
		return span{green, "●"}
	case admin.AppFailed, admin.AppCrashLoop:
		return span{red, "×"}
	case admin.AppStopped:
		return plain("○")
	}
	return span{yellow, "●"}
}

func slotStyle(state admin.SlotState) style {
	switch state {
	case admin.SlotReady:
		return green
	case admin.SlotFailed:
		return red
	}
	return yellow
}

func lasting(since, now time.Time) string {
	if since.IsZero() {
		return ""
	}
	return " for " + age(now.Sub(since))
}

func runtime(app admin.App) string {
	if app.Revision == "" {
		return app.Runtime
	}
	return app.Runtime + ", revision " + app.Revision
}

func scaling(app admin.App) string {
	text := fmt.Sprintf("%s, %s policy", app.Mode, app.Policy)
	if app.Paused {
		text += ", paused"
	}
	return text
}

func workers(app admin.App) string {
	text := fmt.Sprintf("%d ready, target %d", app.Ready, app.Target)
	if app.Standby > 0 {
		text += fmt.Sprintf(", %d standby", app.Standby)
	}
	return text + fmt.Sprintf(" (min %d, max %d)", app.Min, app.Max)
}

func load(app admin.App) []string {
	w := app.Window
	if w == nil {
		return []string{"not measured yet"}
	}
	flight := figure(w.InFlight) + " in flight"
	if w.Queued > 0 {
		flight += " (" + figure(w.Queued) + " queued)"
	}
	if w.Ready > 0 && app.TargetConcurrency > 0 {
		flight += fmt.Sprintf(", utilisation %s at %d per worker", percent(w.Utilisation(app.TargetConcurrency)), app.TargetConcurrency)
	}
	traffic := Count(w.Requests, "request") + " in the last window"
	if w.Requests > 0 {
		traffic += fmt.Sprintf(", p95 %s ms, %s errors", figure(w.P95Ms), percent(w.ErrorRatio))
	}
	return []string{flight, traffic}
}

func memory(app admin.App, t admin.Tenant) string {
	if t.MemoryBytes == nil {
		return "not reported by the kernel"
	}
	text := size(*t.MemoryBytes)
	if t.MemoryLimitBytes != nil {
		text += " of " + size(*t.MemoryLimitBytes)
	}
	if app.MemoryPressure != nil {
		text += fmt.Sprintf(" (pressure %.2f)", *app.MemoryPressure)
	}
	text += " for tenant " + t.Name
	if t.MemoryLimitBytes == nil {
		text += ", no limit enforced"
	}
	if t.OOMKills != nil && *t.OOMKills > 0 {
		text += ", " + Count(int(*t.OOMKills), "OOM kill")
	}
	if app.OOMKills > 0 {
		text += fmt.Sprintf("; this app has had %s", Count(int(app.OOMKills), "OOM kill"))
	}
	return text
}
