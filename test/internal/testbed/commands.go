package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Result is how a program ended. Code is -1 if it never ran or was killed.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Binary returns the path of one of the programs in cmd.
func (b *Bed) Binary(name string) string {
	b.t.Helper()
	dir, err := binaries()
	b.Must(err)
	return filepath.Join(dir, name)
}

func (b *Bed) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.WaitDelay = b.Dir, time.Second
	cmd.Env = append(append(os.Environ(), b.env...), "SCALWS_ADMIN="+b.Admin)
	return cmd
}

// Command is for a program that runs on. It is killed after Patience, or with the test.
func (b *Bed) Command(name string, args ...string) *exec.Cmd {
	return b.CommandFor(b.Patience, name, args...)
}

// CommandFor is Command with another limit than Patience.
func (b *Bed) CommandFor(limit time.Duration, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(b.t.Context(), limit)
	b.t.Cleanup(cancel)
	return b.command(ctx, name, args...)
}

// Exec runs a program in Dir, for at most Patience. It never fails the test, so
// any goroutine may call it.
func (b *Bed) Exec(name string, args ...string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), b.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := b.command(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() < 0 {
		fmt.Fprintln(&stderr, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output runs a program that must succeed, and returns what it printed, trimmed.
func (b *Bed) Output(name string, args ...string) string {
	b.t.Helper()
	result := b.Exec(name, args...)
	if result.Code != 0 {
		b.t.Fatalf("%s %q: exit status %d\n%s%s", filepath.Base(name), args, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// Ctl runs scalwsctl, which must succeed.
func (b *Bed) Ctl(args ...string) string {
	b.t.Helper()
	return b.Output(b.Binary("scalwsctl"), args...)
}

// TryCtl runs scalwsctl, which may fail.
func (b *Bed) TryCtl(args ...string) Result {
	return b.Exec(b.Binary("scalwsctl"), args...)
}

func (b *Bed) scope() string {
	if b.system {
		return "--system"
	}
	return "--user"
}

// Systemctl runs systemctl on the bed's manager, and must succeed.
func (b *Bed) Systemctl(args ...string) string {
	b.t.Helper()
	return b.Output("systemctl", append([]string{b.scope()}, args...)...)
}

// Property returns one property of a unit.
func (b *Bed) Property(unit, name string) string {
	b.t.Helper()
	return b.Systemctl("show", "--value", "--property", name, unit)
}

// ActiveUnits lists the units that match a glob and are running, starting or stopping.
func (b *Bed) ActiveUnits(glob string) []string {
	b.t.Helper()
	var units []string
	for line := range strings.Lines(b.Systemctl("list-units", "--plain", "--no-legend", "--state=active,activating,deactivating", glob)) {
		units = append(units, strings.Fields(line)[0])
	}
	return units
}

func (b *Bed) since() string {
	return fmt.Sprintf("--since=@%d.%06d", b.began.Unix(), b.began.Nanosecond()/1000)
}

// Journal returns the text fields of this test's journal entries. args select
// among them as for journalctl: "-t", "scalws::audit".
func (b *Bed) Journal(args ...string) []map[string]string {
	b.t.Helper()
	b.Output("journalctl", "--sync")
	// A glob that matches no unit makes journalctl fail, and means no entries.
	result := b.Exec("journalctl", append([]string{b.since(), "--quiet", "--all", "--output=json"}, args...)...)
	if result.Code != 0 && !strings.Contains(result.Stderr, "No data available") {
		b.t.Fatalf("journalctl %q: exit status %d\n%s", args, result.Code, result.Stderr)
	}
	var entries []map[string]string
	for line := range strings.Lines(result.Stdout) {
		var fields map[string]any
		b.Must(json.Unmarshal([]byte(line), &fields))
		entry := map[string]string{}
		for name, value := range fields {
			if text, ok := value.(string); ok {
				entry[name] = text
			}
		}
		entries = append(entries, entry)
	}
	return entries
}
