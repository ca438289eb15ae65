package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalws/scalws/agent/config"
)

func TestPool(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "agent"), nil, 0o700), os.Mkdir(filepath.Join(dir, "unrelated"), 0)); err != nil {
		t.Fatal(err)
	}
	for program, want := range map[string]string{
		"./agent":         "ok: you can run",
		"./own":           "warning: each identity needs a program of its own",
		"no-such-program": "fault: runtime.command",
	} {
		e := &examination{user: true}
		runtime := config.Runtime{Type: config.Exec, Directory: dir + "/$SCALWS_IDENTITY", Command: []string{program}}
		e.checkPool(&config.Tenant{Name: "acme"}, &config.Pool{Tenant: "acme", Name: "agents", Runtime: runtime})
		if len(e.findings) != 1 || !strings.HasPrefix(string(e.findings[0].Level)+": "+e.findings[0].Text, want) {
			t.Errorf("%s: %+v, want %q", program, e.findings, want)
		}
	}
}

func TestPoolIsTriedWithTheTenantsRights(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("acting as another user needs root")
	}
	dir := t.TempDir()
	program := filepath.Join(dir, "agent")
	if err := errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.WriteFile(program, nil, 0o700)); err != nil {
		t.Fatal(err)
	}
	runtime := config.Runtime{Type: config.Exec, Directory: dir + "/$SCALWS_IDENTITY", Command: []string{"./agent"}}
	for mode, want := range map[os.FileMode]string{0o700: "nobody cannot read", 0o744: "nobody cannot run", 0o755: "nobody can run"} {
		// Its group could change it, so root makes nothing there.
		if err := errors.Join(os.Chmod(dir, 0o775), os.Chmod(program, mode)); err != nil {
			t.Fatal(err)
		}
		e := &examination{}
		e.checkPool(&config.Tenant{Name: "acme", User: "nobody"}, &config.Pool{Tenant: "acme", Name: "agents", Runtime: runtime})
		if len(e.findings) != 2 || !strings.HasPrefix(e.findings[0].Text, want) || !strings.Contains(e.findings[1].Text, "cannot make a directory") {
			t.Errorf("mode %o: %+v, want %q and a warning", mode, e.findings, want)
		}
	}
}
