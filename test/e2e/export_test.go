package e2e

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

func TestReplayOfAnExportGivesTheAuditLog(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := b.Serve(strings.Replace(scalingConfig("auto"), "interval: 1s", "interval: 500ms", 1))
		b.WaitReady(shop, 1)
		rush := b.StartLoad(heavy)
		b.WaitEntry(shop, "scale_up", "applied")
		agent.Stop()
		b.StartAgent()
		b.WaitReady(shop, 3)
		rush.Check()
		b.WaitReady(shop, 1)
		// With no further decision, the log and the export can be read one after the other.
		b.Ctl("pause", "shop")

		// Only journald has the entries of both agents.
		entries := b.Entries(shop)
		var audited []admin.Entry
		b.WaitFor("journald has the last entry", func() bool {
			audited = auditedEntries(b)
			return len(audited) > 0 && audited[len(audited)-1].Seq >= entries[len(entries)-1].Seq
		})
		audited = slices.DeleteFunc(audited, func(e admin.Entry) bool { return e.Rule == "pause" })
		for _, change := range []string{"scale_up 1 to 2", "scale_up 2 to 3", "scale_down 3 to 2", "scale_down 2 to 1"} {
			if !slices.Contains(changes(audited), change) {
				t.Fatalf("the run lacks %s: %q", change, changes(audited))
			}
		}

		checkReplay(t, b, audited, "shop", "--since", "7d", "--json")
		// A window that fires ends a streak, so only the recorded state lets a replay from there fire too.
		for i, e := range audited {
			if e.Changes() && (i == 0 || audited[i-1].Time.Before(e.Time)) {
				checkReplay(t, b, audited[i:], "shop", "--since", e.Time.Format(time.RFC3339Nano))
			}
		}
		segments, err := filepath.Glob(filepath.Join(b.StateDir, "recordings/*/*Z.jsonl*"))
		b.Must(err)
		if len(segments) != 3 || !strings.HasSuffix(segments[0], ".gz") {
			t.Errorf("segments %q, want the first agent's compressed with its digest, and the second's", segments)
		}

		before := b.Ctl("export", "shop")
		b.WriteConfig("server: {recording: {max_age: 1d, max_size: 10M}}\n")
		b.Ctl("reload")
		if after := b.Ctl("export", shop); !strings.HasPrefix(after, before) {
			t.Errorf("once the app is removed, its export is:\n%s\nwant:\n%s", after, before)
		}
		ctlRefuses(t, b.TryCtl("export", "acme/never"), "acme/never")
	})
}

func auditedEntries(b *testbed.Bed) (entries []admin.Entry) {
	for _, f := range b.Journal("-t", "scalws::audit", "SCALWS_APP="+shop) {
		e := admin.Entry{App: f["SCALWS_APP"], Rule: f["SCALWS_RULE"], Event: f["SCALWS_EVENT"], Reason: f["SCALWS_REASON"]}
		for name, into := range map[string]any{"SCALWS_SEQ": &e.Seq, "SCALWS_OLD": &e.Old, "SCALWS_NEW": &e.New} {
			b.Must(json.Unmarshal([]byte(f[name]), into))
		}
		if text := f["SCALWS_MEASUREMENTS"]; text != "" {
			b.Must(json.Unmarshal([]byte(text), &e.Measurements))
			e.Time = e.Measurements.Time
		}
		entries = append(entries, e)
	}
	return entries
}

func checkReplay(t *testing.T, b *testbed.Bed, want []admin.Entry, exportArgs ...string) {
	t.Helper()
	export := b.Ctl(append([]string{"export"}, exportArgs...)...)
	// A second agent's state is given too, if the first ended on an extra snapshot.
	if n := strings.Count(export, `"engine"`); n != 1 && (n != 2 || !strings.Contains(export, `"extra":true`)) {
		t.Errorf("export %q gives the state %d times, want once:\n%s", exportArgs, n, export)
	}
	result := b.TryCtl("replay", "--json", "--config", b.ConfigFile, b.WriteFile("export.jsonl", export))
	if result.Code != 0 || result.Stderr != "" {
		t.Fatalf("replay: %+v", result)
	}
	var got []admin.Entry
	for line := range strings.Lines(result.Stdout) {
		var e admin.Entry
		b.Must(json.Unmarshal([]byte(line), &e))
		got = append(got, e)
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(admin.Entry{}, "Seq")); diff != "" {
		t.Errorf("export %q (-audit log +replay):\n%s", exportArgs, diff)
	}
}
