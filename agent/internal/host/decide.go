package host

import (
	"log"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/policy"
)

// Decide runs the engine on one snapshot, records the snapshot and audits the
// decisions. The caller keeps the state, and carries out the entry that Changes
// the target. It waits for neither the disk nor journald.
func (h *Host) Decide(cfg policy.Config, before policy.State, s policy.Snapshot) (policy.State, []admin.Entry) {
	if s.Time.Before(before.Time.Add(-time.Minute)) {
		// The engine ignores time that does not advance, and would wait for the clock to catch up.
		log.Printf("%s: the clock was set back, so streaks and cooldowns start afresh", s.App)
		before = policy.State{}
	}
	after, decisions := policy.Decide(cfg, before, s)
	h.Recorder.Record(before, s, after)
	if !s.Extra {
		h.History.add(&s)
	}
	var entries []admin.Entry
	for _, d := range decisions {
		entries = append(entries, h.Audit.Record(admin.NewEntry(d, s)))
	}
	return after, entries
}
