//go:build mutants

package agent

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each mutant takes the fix of one fault out of the reconciler.
var mutants = []struct{ fault, file, fix, without string }{
	{
		"a thaw through systemd, whose reply a daemon-reload loses", "internal/loop/freezer.go",
		"return l.Host.Kernel.Thaw(ctx, cgroup) }", "return l.Host.Systemd.(interface{ Thaw(context.Context, string) error }).Thaw(ctx, unit) }",
	},
	{"a session is handed out without asking the kernel", "internal/pool/claims.go", "if p.readFreezer(s); s.frozen {", "if s.frozen {"},
	{"a stop during a wake", "internal/app/app.go", "a.halted() && (a.closed && a.front.LastSeenDown() || a.front.Down())", "a.halted()"},
	{
		"a wake behind a worker that is slow to exit", "internal/slot/choose.go",
		"return action, !want.NoStarts", "return action, !want.NoStarts && (action.Number <= want.Max || nearest(slots, BeingReplaced) >= 0)",
	},
	{"a change of listen is undone", "internal/front/front.go", "f.binding.Stale = true", "_ = f.binding"},
	{"a failed deploy shrinks the serving app", "internal/app/change.go", "r.Settings.App == a.fallback || r.madeFrom(c.cfg, c.account.Name)", "true"},
	{"workers adopted with no configuration get no grace", "internal/app/settings.go", "*s = settings{App: &saved.App,", "saved.App.Workers.StopTimeout = 0\n\t*s = settings{App: &saved.App,"},
	{"a failed daemon-reload is never repeated", "internal/install/install.go", "if err := i.systemd.Reload(ctx); err != nil {\n\t\treturn err", "if err := i.systemd.Reload(ctx); err != nil {\n\t\ti.loaded = writes\n\t\treturn err"},
	{"a reload succeeds while a new app has never served", "internal/app/change.go", " || a.intent.Serving.Untried\n", "\n"},
	{"one tenant's missing file blocks every reload", "proposal.go", "p.note(p.unchanged[id], err)", "p.note(false, err)"},
	{"one tenant's failing deploy fails every reload", "reload.go", "!p.unchanged[id] || p.changesNothing || !wasRunning", "true"},
	{"a slot is stopped or frozen before it has drained", "internal/front/endpoints.go", " && e.report.Active == 0", ""},
}

// TestMutants shows that the simulation finds each fault.
func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.fault, func(t *testing.T) {
			source, err := os.ReadFile(m.file)
			if err != nil || !strings.Contains(string(source), m.fix) {
				t.Fatalf("%s no longer holds the fix (%v); rewrite the mutant", m.file, err)
			}
			original, _ := filepath.Abs(m.file)
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: mutant}})
			for file, text := range map[string]string{mutant: strings.Replace(string(source), m.fix, m.without, 1), overlay: string(replace)} {
				if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			output, _ := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-run", "Simulation", ".", "-seeds", "10000").CombinedOutput()
			found := regexp.MustCompile(`seed \d+: .*`).Find(output)
			if found == nil {
				t.Fatalf("the simulation found nothing:\n%s", output)
			}
			t.Logf("%.200s", found)
		})
	}
}
