package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scalws/scalws/units"
	"github.com/scalws/scalws/units/sandbox"
)

func TestDemoOnRealSystemd(t *testing.T) {
	if err := sandbox.Available(); err != nil && !units.UserManagerAvailable(t.Context()) {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	bin := t.TempDir()
	build := exec.Command("go", "build", "-trimpath", "-o", bin, "../...")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Run("scales up and down", func(t *testing.T) {
		output, err := runDemo(t, bin, "")
		const want = `(?s)applied +scale_up 1 → .*@4.service is ready.*applied +scale_down .*@\d.service has stopped.*sleep 1 → 0.*wake 0 → 1.* requests sent, 0 failed.*p95 was \d+ ms on 1 worker and \d+ ms on \d+\.`
		if err != nil || !regexp.MustCompile(want).MatchString(output) {
			t.Errorf("error %v, want none and %s in:\n%s", err, want, output)
		}
		// One worker cannot keep up however fast the host is, and the demo waits for the queue
		// to go however slow it is. So the gain is counted in waiting requests, and not timed.
		if before, after := queuedBefore(t, output, "Scaling resumes"), queuedBefore(t, output, "The load falls"); before < 3 || after > 1 {
			t.Errorf("%g requests queued on one worker and %g after growth, want at least 3 and at most 1 in:\n%s", before, after, output)
		}
	})
	t.Run("cleans up on Ctrl-C", func(t *testing.T) {
		output, err := runDemo(t, bin, "The load rises")
		if err == nil || !strings.HasSuffix(output, "scalwsctl: the demo was interrupted\n") {
			t.Errorf("error %v, want only the interruption in:\n%s", err, output)
		}
	})
}

// queuedBefore is the mean queue of the last window before a phase's title.
func queuedBefore(t *testing.T, output, title string) float64 {
	before, _, found := strings.Cut(output, "\n"+title)
	windows := regexp.MustCompile(`window .* ([\d.]+) queued, p95 `).FindAllStringSubmatch(before, -1)
	if !found || len(windows) == 0 {
		t.Fatalf("no window before %q in:\n%s", title, output)
	}
	queued, err := strconv.ParseFloat(windows[len(windows)-1][1], 64)
	if err != nil {
		t.Fatal(err)
	}
	return queued
}

// runDemo presses Ctrl-C at a line that starts with interruptAt, if that is
// set, and checks that nothing is left behind.
func runDemo(t *testing.T, bin, interruptAt string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	tmp := t.TempDir()
	cmd := exec.CommandContext(ctx, bin+"/scalwsctl", "demo", "--speed", "4")
	cmd.Env = append(os.Environ(), "TMPDIR="+tmp)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		output.WriteString(lines.Text() + "\n")
		if interruptAt != "" && strings.HasPrefix(lines.Text(), interruptAt) {
			cancel()
		}
	}
	err = cmd.Wait()
	if left, _ := os.ReadDir(tmp); len(left) > 0 {
		t.Errorf("files left behind: %v", left)
	}
	if left := runningFrom(bin); len(left) > 0 {
		t.Errorf("processes left behind: %v", left)
	}
	return output.String(), err
}

func runningFrom(dir string) (programs []string) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		if program, _ := os.Readlink("/proc/" + entry.Name() + "/exe"); strings.HasPrefix(program, dir+"/") {
			programs = append(programs, program)
		}
	}
	return programs
}
