package jobs

import (
	"fmt"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// maxRunsBytes holds all the lines that scalws-helper keeps.
const maxRunsBytes = 12 << 10

// noteRuns audits each run that has ended since the last one on record.
func (set *Set) noteRuns(j *job) {
	l, now := set.loop, j.service.state
	text, _ := l.Host.Disk.ReadHead(l.Host.JobRuns(l.ID, j.name), maxRunsBytes)
	for line := range strings.Lines(string(text)) {
		var run units.State
		var micros int64
		if _, err := fmt.Sscanln(line, &micros, &run.Result, &run.ExitSignal, &run.ExitStatus); err == nil && strings.HasSuffix(line, "\n") {
			run.Ended = time.UnixMicro(micros).UTC()
			set.noteRun(j, run)
		}
	}
	// A unit that could not be set up has not run its note either.
	if now.Down() {
		set.noteRun(j, now)
	}
	if !now.Started.IsZero() {
		j.started = now.Started
	}
}

func (set *Set) noteRun(j *job, run units.State) {
	record := set.record(j.name)
	var lastEnded time.Time
	if record.Last != nil {
		lastEnded = record.Last.Ended
	}
	if !run.Ended.After(lastEnded) || run.Ended.After(time.Now()) {
		return
	}
	last := &admin.JobRun{Ended: run.Ended, Succeeded: run.Succeeded(), ExitStatus: run.ExitStatus, Outcome: run.Exit()}
	if run.ExitSignal {
		last.ExitStatus += 128
	}
	if run.TimedOut() {
		last.Outcome = "ran past its timeout, and " + last.Outcome
	}
	reason := fmt.Sprintf("The job %s %s at %s", j.name, last.Outcome, run.Ended.Format(time.DateTime+" MST"))
	for _, started := range [...]time.Time{j.service.state.Started, j.started} {
		if started.After(lastEnded) && started.Before(run.Ended) && last.Started.IsZero() {
			last.Started = started
			reason += fmt.Sprintf(", after %v", run.Ended.Sub(started).Round(10*time.Millisecond))
		}
	}
	record.Last = last
	set.loop.SaveDurably()
	if last.Succeeded {
		set.loop.Audit("job", policy.Outcome, "", reason+".")
	} else {
		set.loop.Audit("job", policy.Failed, "", reason+". scalwsctl logs "+set.loop.ID+" has its output.")
	}
}
