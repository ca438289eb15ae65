package cgroupfs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// A fakeGroup is a directory in which the test plays the kernel.
type fakeGroup struct {
	t   *testing.T
	dir string
}

func newFakeGroup(t *testing.T, events string) fakeGroup {
	cgroups.TestMode = true
	t.Cleanup(func() { cgroups.TestMode = false })
	g := fakeGroup{t, t.TempDir()}
	g.write("cgroup.controllers", "memory")
	g.write("cgroup.freeze", "untouched")
	g.write("cgroup.events", events)
	return g
}

func (g fakeGroup) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g fakeGroup) write(file, text string) {
	g.t.Helper()
	g.must(os.WriteFile(filepath.Join(g.dir, file), []byte(text), 0o600))
}

func (g fakeGroup) request() string {
	g.t.Helper()
	text, err := os.ReadFile(filepath.Join(g.dir, "cgroup.freeze"))
	g.must(err)
	return string(text)
}

func TestFreezeAndThawWaitForTheKernel(t *testing.T) {
	for name, action := range map[string]struct {
		run           func(context.Context, string) error
		before, after string
	}{"freeze": {Freeze, "0", "1"}, "thaw": {Thaw, "1", "0"}} {
		for ending, want := range map[string]error{"agrees": nil, "removed": ErrGone, "cancelled": context.Canceled} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					g := newFakeGroup(t, "populated 1\nfrozen "+action.before)
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					done := make(chan error, 1)
					go func() { done <- action.run(ctx, g.dir) }()
					synctest.Wait()
					if len(done) > 0 || g.request() != action.after {
						t.Fatalf("cgroup.freeze is %q and %d results came, want %s and none yet", g.request(), len(done), action.after)
					}
					switch ending {
					case "agrees":
						g.write("cgroup.events", "populated 1\nfrozen "+action.after)
					case "removed":
						g.must(os.RemoveAll(g.dir))
					default:
						cancel()
					}
					if err := <-done; !errors.Is(err, want) {
						t.Errorf("got %v, want %v", err, want)
					}
				})
			})
		}
	}
}

func TestAnEndedContextThawsButDoesNotFreeze(t *testing.T) {
	g := newFakeGroup(t, "frozen 0")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Freeze(ctx, g.dir); !errors.Is(err, context.Canceled) || g.request() != "untouched" {
		t.Errorf("Freeze = %v, and cgroup.freeze is %q", err, g.request())
	}
	if err := Thaw(ctx, g.dir); err != nil || g.request() != "0" {
		t.Errorf("Thaw = %v, and cgroup.freeze is %q", err, g.request())
	}
}

func TestWritesToNoGroupAreGone(t *testing.T) {
	removed := filepath.Join(newFakeGroup(t, "").dir, "removed.service")
	for _, err := range []error{
		Freeze(t.Context(), removed), Thaw(t.Context(), removed), Reclaim(t.Context(), removed), SetCPUWeight(removed, 100),
		Thaw(t.Context(), Root+"/"),
	} {
		if !errors.Is(err, ErrGone) {
			t.Errorf("got %v, want ErrGone", err)
		}
	}
}

// A full pipe is like memory.reclaim with nothing left: Go can poll it, and a write gives EAGAIN.
func TestReclaimEndsWhenNothingIsLeft(t *testing.T) {
	g := newFakeGroup(t, "")
	path := filepath.Join(g.dir, "memory.reclaim")
	g.must(syscall.Mkfifo(path, 0o600))
	pipe, err := syscall.Open(path, syscall.O_RDWR|syscall.O_NONBLOCK, 0)
	g.must(err)
	defer syscall.Close(pipe)
	for err == nil {
		_, err = syscall.Write(pipe, make([]byte, 4096))
	}
	done := make(chan error, 1)
	go func() { done <- Reclaim(t.Context(), g.dir) }()
	select {
	case err := <-done:
		g.must(err)
	case <-time.After(time.Minute):
		t.Fatal("Reclaim waits for the file to become writable")
	}
}
