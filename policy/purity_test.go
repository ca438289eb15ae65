package policy_test

import (
	"encoding/json"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"slices"
	"testing"
	"time"

	"github.com/scalws/scalws/policy"
)

func TestUsesNoIOClockOrRandomness(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if !slices.Contains([]string{"fmt", "math", "slices", "strconv", "strings", "time", "unicode", "unicode/utf8"}, path) {
			t.Errorf("imports %s", path)
		}
	}
	// These two packages have impure parts as well.
	pure := map[string][]string{
		"fmt":  {"Sprintf", "Errorf"},
		"time": {"Time", "Duration", "Millisecond", "Second", "Minute", "Location"},
	}
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if use, ok := node.(*ast.SelectorExpr); ok {
				if id, ok := use.X.(*ast.Ident); ok && pure[id.Name] != nil && !slices.Contains(pure[id.Name], use.Sel.Name) {
					t.Errorf("%s uses %s.%s", name, id.Name, use.Sel.Name)
				}
			}
		}
	}
}

func TestQuietWindowsAllocateNothing(t *testing.T) {
	for name, s := range map[string]policy.Snapshot{
		"steady":          {InFlight: 2, Ready: 1, Target: 1},
		"idle":            {Ready: 1, Target: 1},
		"counting":        {InFlight: 40, Requests: 100, Ready: 1, Target: 2},
		"already blocked": {InFlight: 40, Requests: 100, Ready: 1, Target: 1, MemoryPressure: new(0.95)},
	} {
		cfg, state := defaults(), policy.State{}
		s.Time = start
		window := func() {
			s.Time = s.Time.Add(cfg.Interval)
			state, _ = policy.Decide(cfg, state, s)
		}
		for range 3 {
			window()
		}
		if got := testing.AllocsPerRun(100, window); got != 0 {
			t.Errorf("%s: %g allocations a window, want 0", name, got)
		}
	}
}

func TestSavedStateKeepsItsFormat(t *testing.T) {
	const saved = `{"time":"2026-01-01T12:00:00Z",` +
		`"scale_up":{"streak":4,"blocked":true,"fired_at":"2026-01-01T11:59:00Z","suppressed_until":"2026-01-01T12:09:30Z"},` +
		`"scale_down":{"streak":1},"pending":{"old":2,"new":1,"windows":1,"requests":9,"error_ratio":0.1,"p95_ms":12},` +
		`"changed_to":1,"memory_streak":2,"error_streak":3,"failing":true}`
	var state policy.State
	if err := json.Unmarshal([]byte(saved), &state); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(state); err != nil || string(got) != saved {
		t.Errorf("saved again as %s, %v", got, err)
	}
}

// BenchmarkQuietWindow takes the longest quiet path: a streak that counts, with
// a cooldown and every other gate to check.
func BenchmarkQuietWindow(b *testing.B) {
	cfg, state := defaults(), policy.State{Up: policy.RuleState{FiredAt: start}}
	s := policy.Snapshot{Time: start, InFlight: 40, Requests: 100, Ready: 1, Target: 2, MemoryPressure: new(0.5)}
	b.ReportAllocs()
	for b.Loop() {
		s.Time = s.Time.Add(time.Second)
		state, _ = policy.Decide(cfg, state, s)
	}
}
