package report

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/scalws/scalws/agent/admin"
)

func TestTopFitsAnySize(t *testing.T) {
	f := Frame{History: admin.History{Windows: map[string][]admin.Point{}}}
	f.Status.Optimizer.IntervalSeconds = 1
	f.Status.Tenants = []admin.Tenant{{Name: "acme", MemoryBytes: new(uint64(900 << 20)), MemoryLimitBytes: new(uint64(1 << 30))}}
	for i := range 30 {
		id := fmt.Sprintf("acme/%s-%d", strings.Repeat("long", 10), i)
		f.Status.Apps = append(f.Status.Apps, admin.App{ID: id, State: admin.AppCrashLoop, Ready: 100, Target: 128})
		f.Windows[id] = []admin.Point{{}, {Requests: 1, Ready: 50}, {Requests: 250000, Ready: 100, P95Ms: 12345, ErrorRatio: 1}}
	}
	draw := func(v View) []string {
		var out strings.Builder
		NewPrinter(&out, false).Top(f, v)
		return regexp.MustCompile(`\x1b\[\d+H\x1b\[K`).Split(out.String(), -1)[1:]
	}
	for columns := 1; columns < 250; columns += 7 {
		for _, lines := range []int{1, 2, 4, 24, 50} {
			rows := draw(View{Columns: columns, Lines: lines, Skip: 9})
			for _, row := range rows {
				if len(rows) != lines || utf8.RuneCountInString(row) > columns {
					t.Fatalf("%d by %d has %d lines, with %q", columns, lines, len(rows), row)
				}
			}
		}
	}
	const want = "  longlonglo…longlong-29 crash-loop 100/128   250k  12.3s 100% ▁▂█      ▁▅█"
	if rows := draw(View{Columns: 80, Lines: 24, Skip: 99}); rows[22] != want {
		t.Errorf("the last row is\n%q, want\n%q", rows[22], want)
	}
}
