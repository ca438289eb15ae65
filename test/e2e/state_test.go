package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

// volatileStates lists the agents' state directories that last until a reboot.
func volatileStates(b *testbed.Bed) []string {
	root := os.Getenv("XDG_RUNTIME_DIR")
	if testbed.Guest() == nil {
		root = "/run"
	}
	dirs, err := filepath.Glob(filepath.Join(root, "scalws/state/*"))
	b.Must(err)
	return dirs
}

func tearRecords(b *testbed.Bed, dirs ...string) {
	for _, dir := range dirs {
		records, err := filepath.Glob(filepath.Join(dir, "*.json"))
		b.Must(err)
		for _, record := range records {
			b.Must(os.Truncate(record, 10))
		}
	}
}

func hostWarns(b *testbed.Bed, words ...string) bool {
	return slices.ContainsFunc(b.Status().Warnings, func(warning string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(warning, word) })
	})
}

func TestSecondAgentIsRefused(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		serveScaled(b, 1)
		workers := b.PIDs(shop)
		load := b.StartLoad(trickle)
		// With an admin address of its own and no apps, only the lock keeps it from retiring ours.
		other := b.WriteFile("other/scalws.yaml", "server: {admin: {listen: \"127.0.0.1:9751\"}}\n")
		second := b.LaunchAgent(append(b.AgentArgs(), "--config", other)...)
		if code, log := second.Wait(), second.Log(); code != 1 || !strings.Contains(log, "another scalwsd") || !strings.Contains(log, b.StateDir) {
			t.Errorf("exit status %d and %q, want 1, the cause and the directory", code, log)
		}
		b.Ctl("pause", shop)
		checkSameWorkers(t, b, workers)
		load.WaitMore(4)
		load.Check()
	})
}

func TestCorruptStateStopsNoApp(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		agent := serveScaled(b, 2)
		b.Ctl("pause", shop)
		workers := b.PIDs(shop)
		load := b.StartLoad(trickle)
		corrupt := func(dirs ...string) {
			t.Helper()
			agent.Kill()
			tearRecords(b, dirs...)
			agent = b.StartAgent()
			for _, dir := range dirs {
				if !hostWarns(b, "corrupt", filepath.Join(dir, "app.acme.shop.json")) {
					t.Errorf("the warnings %q do not name the record in %s", b.Status().Warnings, dir)
				}
			}
		}

		corrupt(b.StateDir)
		checkSameWorkers(t, b, workers)
		if !b.App(shop).Paused {
			t.Error("the pause was lost with the disk's copy")
		}
		corrupt(append(volatileStates(b), b.StateDir)...)
		checkSameWorkers(t, b, workers)

		// A later revision cannot be told from the configuration, so it is replaced at its target.
		b.Ctl("restart", shop)
		waitAgreement(b, 2)
		corrupt(append(volatileStates(b), b.StateDir)...)
		waitWindows(b, 1)
		waitAgreement(b, 2)
		load.Check()
	})
}

func TestFullDiskStopsNoApp(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const diskBytes = 256 << 10
		b.Must(os.MkdirAll(b.StateDir, 0o700))
		b.Must(syscall.Mount("none", b.StateDir, "tmpfs", 0, "size=256k,mode=700"))
		defer func() { b.Must(syscall.Unmount(b.StateDir, syscall.MNT_DETACH)) }()
		agent := serveScaled(b, 1)
		load := b.StartLoad(trickle)
		filler := filepath.Join(b.StateDir, "filler")
		if err := os.WriteFile(filler, make([]byte, diskBytes), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
		warnsOfDisk := func() bool { return hostWarns(b, "State cannot be saved", b.StateDir, "no space left") }

		b.Ctl("scale", shop, "2")
		workers := waitAgreement(b, 2)
		b.WaitFor("status reports the full disk", warnsOfDisk)
		agent.Kill()
		agent = b.StartAgent()
		checkSameWorkers(t, b, workers)
		b.WaitFor("the next agent reports it too", warnsOfDisk)

		b.Must(os.Remove(filler))
		b.WaitFor("the warning has gone", func() bool { return !warnsOfDisk() })
		// As after a reboot, only the disk's copy is left.
		agent.Kill()
		b.Must(os.RemoveAll(volatileStates(b)[0]))
		b.StartAgent()
		checkSameWorkers(t, b, workers)
		load.Check()
	})
}

func TestExitAfterDownLeavesOnlyTheStateDirectory(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		serveScaled(b, 2).Stop()
		if dirs := volatileStates(b); len(dirs) != 1 {
			t.Fatalf("while an app runs, the volatile state is %q", dirs)
		}
		agent := b.StartAgent()
		b.Ctl("down")
		agent.Stop()
		if dirs, units := volatileStates(b), b.ActiveUnits("scalws*"); len(dirs)+len(units) > 0 {
			t.Errorf("%q and %q are left", dirs, units)
		}
		b.StartAgent()
		b.WaitReady(shop, 2)
	})
}
