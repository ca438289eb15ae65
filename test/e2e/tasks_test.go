package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestExecRunsAsTheAppInTheReleaseOnDisk(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.WriteFile("shop.env", "\ufeff# as people write it\r\nexport QUOTED=\"a b\"  # why\r\n\r\nSINGLE='$x'\r\nPORT=3000\r\n")
		b.Must(os.Symlink(b.AppDir, b.Path("current")))
		b.Serve(shopConfig(`{type: node, directory: "{{dir}}/current", command: node server.js, env_file: "{{dir}}/shop.env"}`, `{}`))
		b.WaitReady(shop, 1)
		if env := b.Get(shopAddress, "/echo").Env; env["QUOTED"] != "a b" || env["SINGLE"] != "$x" {
			t.Errorf("the worker has QUOTED=%q SINGLE=%q", env["QUOTED"], env["SINGLE"])
		}

		next := b.InstallApp("node", "next 100%")
		b.Must(os.Remove(b.Path("current")))
		b.Must(os.Symlink(next, b.Path("current")))
		b.Must(os.Chmod(b.WriteFile("next 100%/migrate", "#!/bin/sh\necho \"$PWD|$QUOTED|$SCALWS_APP|$*\"; grep -o scalws-acme.slice /proc/self/cgroup | head -1; exit 7\n"), 0o755))
		got := b.TryCtl("exec", "shop", "--", "./migrate", "--to", "$HOME", "${X}", "%n", ";")
		if want := next + "|a b|acme/shop|--to $HOME ${X} %n ;\nscalws-acme.slice\n"; got.Stdout != want || got.Code != 7 {
			t.Errorf("exec gave %+v, want status 7 and %q", got, want)
		}
		if got := b.TryCtl("exec", "shop", "--", "no-such-program"); got.Code != 127 || !strings.Contains(got.Stderr, "no-such-program") {
			t.Errorf("exec of a missing program gave %+v", got)
		}

		task, lines := startCtl(b, "exec", "shop", "--", "sh", "-c", "echo started; exec sleep 600")
		awaitLine(t, lines, "started")
		b.Must(task.Process.Signal(syscall.SIGTERM))
		_ = task.Wait()
		b.WaitFor("the task has stopped", func() bool { return len(b.ActiveUnits("scalws_exec-*")) == 0 })
	})
}

func TestLogsCoverAllSlotsAndRevisions(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(shopConfig(nodeRuntime, `{min: 2}`))
		old := b.WaitReady(shop, 2)
		follower, lines := startCtl(b, "logs", "shop", "-f")
		awaitLine(t, lines, old.Revision+"/")
		b.Ctl("restart", "shop")
		current := b.WaitReady(shop, 2)
		awaitLine(t, lines, current.Revision+"/")
		b.Must(follower.Process.Signal(syscall.SIGINT))
		b.Must(follower.Wait())

		for _, slot := range append(old.Slots, current.Slots...) {
			b.WaitFor("the logs name "+slot.Unit, func() bool { return strings.Contains(b.Ctl("logs", "shop"), slot.Unit) })
		}
	})
}

// startCtl starts a scalwsctl that runs on, and returns its output.
func startCtl(b *testbed.Bed, args ...string) (*exec.Cmd, *bufio.Scanner) {
	cmd := b.Command(b.Binary("scalwsctl"), args...)
	out, err := cmd.StdoutPipe()
	b.Must(err)
	b.Must(cmd.Start())
	return cmd, bufio.NewScanner(out)
}

func awaitLine(t *testing.T, lines *bufio.Scanner, part string) {
	t.Helper()
	for lines.Scan() {
		if strings.Contains(lines.Text(), part) {
			return
		}
	}
	t.Fatalf("the output ended without %q", part)
}
