package report

import (
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/admin"
)

// Usage prints each tenant's total, with its apps below it.
func (p *Printer) Usage(u admin.Usage) {
	const layout = time.DateTime + " MST"
	if len(u.Tenants) == 0 || !u.Until.After(u.Since) {
		p.Text("No use was measured in that time.")
		return
	}
	p.Linef("From %s to %s (%s).", u.Since.Local().Format(layout), u.Until.Local().Format(layout), age(u.Until.Sub(u.Since)))
	p.line()
	rows := []string{row("TENANT, APP", "REQUESTS", "CPU SECONDS", "MEAN MEMORY", "GIB HOURS", "WORKER HOURS")}
	add := func(name string, use admin.Use) {
		rows = append(rows, row(name, fmt.Sprint(use.Requests), fmt.Sprintf("%.1f", use.CPUSeconds), size(use.MeanMemoryBytes),
			fmt.Sprintf("%.3f", use.MemoryGiBHours), fmt.Sprintf("%.3f", use.WorkerHours)))
	}
	for _, tenant := range u.Tenants {
		add(tenant.Name, tenant.Use)
		for _, app := range tenant.Apps {
			add("  "+app.ID, app.Use)
		}
	}
	p.table(rows)
}

// UsageCSV leaves the app empty in a tenant's own row.
func (p *Printer) UsageCSV(u admin.Usage) {
	rows := [][]string{{"since", "until", "tenant", "app", "requests", "cpu_seconds", "mean_memory_bytes", "memory_gib_hours", "worker_hours"}}
	decimal := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	add := func(id string, use admin.Use) {
		tenant, app, _ := strings.Cut(id, "/")
		rows = append(rows, []string{
			u.Since.Format(time.RFC3339), u.Until.Format(time.RFC3339), tenant, app,
			fmt.Sprint(use.Requests), decimal(use.CPUSeconds), fmt.Sprint(use.MeanMemoryBytes), decimal(use.MemoryGiBHours), decimal(use.WorkerHours),
		})
	}
	for _, tenant := range u.Tenants {
		add(tenant.Name, tenant.Use)
		for _, app := range tenant.Apps {
			add(app.ID, app.Use)
		}
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(rows) // a Builder does not fail
	p.Verbatim(text.String())
}
