package follow

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/scalws/scalws/agent/admin"
)

// FromJournald reads what an agent logged. It finds nothing where the user may not read that.
func FromJournald(ctx context.Context, manager string, since time.Time) (entries []admin.Entry) {
	// Anyone can log under the agent's identifier, but not under its user.
	uid := os.Getuid()
	if manager == "system" {
		uid = 0
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "journalctl", "--quiet", "--all", "--output=json", fmt.Sprintf("--since=@%d", since.Unix()),
		"SYSLOG_IDENTIFIER=scalws::audit", fmt.Sprintf("_UID=%d", uid)).Output()
	for line := range bytes.Lines(out) {
		var f struct {
			Micros       int64  `json:"__REALTIME_TIMESTAMP,string"`
			Seq          uint64 `json:"SCALWS_SEQ,string"`
			App          string `json:"SCALWS_APP"`
			Rule         string `json:"SCALWS_RULE"`
			Event        string `json:"SCALWS_EVENT"`
			Old          int    `json:"SCALWS_OLD,string"`
			New          int    `json:"SCALWS_NEW,string"`
			Reason       string `json:"SCALWS_REASON"`
			By           string `json:"SCALWS_BY"`
			Measurements string `json:"SCALWS_MEASUREMENTS"`
		}
		if json.Unmarshal(line, &f) != nil {
			continue // It counts as missed.
		}
		e := admin.Entry{
			Seq: f.Seq, Time: time.UnixMicro(f.Micros).UTC().Truncate(time.Millisecond),
			App: f.App, Rule: f.Rule, Event: f.Event, Old: f.Old, New: f.New, Reason: f.Reason, By: f.By,
		}
		_ = json.Unmarshal([]byte(f.Measurements), &e.Measurements) // Entries made by hand have none.
		entries = append(entries, e)
	}
	return entries
}
