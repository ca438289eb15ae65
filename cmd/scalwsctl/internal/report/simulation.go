package report

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/scalws/scalws/agent/simulate"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/chart"
)

// A Simulation is a report, and what it was made from.
type Simulation struct {
	App     string
	Options simulate.Options
	*simulate.Report
}

// JSON has one policy's fields at the top, or with compare a list of them.
func (s Simulation) JSON(compare bool) any {
	out := struct {
		App     string  `json:"app"`
		Seconds float64 `json:"seconds"`
		SLOMs   float64 `json:"slo_ms"`
		*simulate.Result
		Policies []simulate.Result `json:"policies,omitempty"`
		Notes    []string          `json:"notes"`
	}{App: s.App, Seconds: s.Length.Seconds(), SLOMs: float64(s.Options.SLO) / float64(time.Millisecond), Notes: s.Notes}
	if compare {
		out.Policies = s.Results
	} else {
		out.Result = &s.Results[0]
	}
	return out
}

// Chart has a panel for the load, and one for each policy's workers.
func (s Simulation) Chart() chart.Chart {
	c := chart.Chart{Title: s.title(), Subtitle: s.model(), Length: s.Length, Load: chart.Panel{Title: "Requests a second", Means: s.Load.Means}}
	for _, r := range s.Results {
		summary := fmt.Sprintf("%s late, p99 %s ms, %.2f workers on average, %s", late(r), figure(r.P99Ms), r.MeanWorkers, Count(r.Changes, "change"))
		if r.Failure != "" {
			summary += "; the policy failed"
		}
		c.Workers = append(c.Workers, chart.Panel{Title: "Workers under " + policyLabel(r), Summary: summary, Means: r.Workers.Means})
	}
	return c
}

func (s Simulation) title() string {
	return fmt.Sprintf("%s: %s in %s", s.App, Count(int(s.Results[0].Requests), "request"), age(s.Length))
}

func (s Simulation) model() string {
	service := "as recorded"
	if s.Options.ServiceTime > 0 {
		service = s.Options.ServiceTime.String()
	}
	concurrency := fmt.Sprint(s.Concurrency)
	if s.Concurrency >= simulate.AnyConcurrency {
		concurrency = "unlimited"
	}
	text := fmt.Sprintf("Service time %s, boot time %v, concurrency %s, late after %v.", service, s.Options.BootTime, concurrency, s.Options.SLO)
	if o := s.Options; o.Cores > 0 {
		text += fmt.Sprintf(" On %g cores, a boot computes for %v.", o.Cores, o.BootCPU)
	}
	if cpu := s.Options.RequestCPU; cpu > 0 {
		text += fmt.Sprintf(" A request computes for %v.", cpu)
	}
	return text
}

func policyLabel(r simulate.Result) string {
	if r.Configured {
		return r.Policy + " (configured)"
	}
	return r.Policy
}

func late(r simulate.Result) string {
	if r.Late > 0 && r.LatePct < 0.01 {
		return "<0.01%"
	}
	return fmt.Sprintf("%.2f%%", r.LatePct)
}

// Simulation prints the table in 80 columns, after the chart if draw is set.
func (p *Printer) Simulation(s Simulation, draw bool) {
	p.line(span{bold, s.title()})
	p.wrapped(unstyled, "", "  ", s.model(), chart.Columns)
	if draw {
		p.Text("\n" + chart.Text(s.Chart()))
	}
	const row, labelWidth = "%-28s %7s %9s %9s %13s %8s", 28
	p.Text("")
	p.line(span{bold, fmt.Sprintf(row, "POLICY", "LATE", "FAILED", "P99 MS", "MEAN WORKERS", "CHANGES")})
	var remarks []string
	for _, r := range s.Results {
		label := policyLabel(r)
		if utf8.RuneCountInString(label) > labelWidth {
			p.wrapped(unstyled, "", "  ", label, chart.Columns)
			label = ""
		}
		p.Linef(row, label, late(r), fmt.Sprint(r.Failed), figure(r.P99Ms), fmt.Sprintf("%.2f", r.MeanWorkers), fmt.Sprint(r.Changes))
		if r.Failure != "" {
			remarks = append(remarks, r.Failure)
		}
	}
	for _, note := range s.Notes {
		remarks = append(remarks, "Note: "+note)
	}
	if len(remarks) > 0 {
		p.Text("")
	}
	for _, remark := range remarks {
		p.wrapped(unstyled, "", "  ", remark, chart.Columns)
	}
}
