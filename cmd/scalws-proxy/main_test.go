package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if os.Getenv("LISTEN_FDS") != "" && os.Getenv("RUN_AS_PROXY") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Each request is sent while no proxy runs, as it is when it activates one.
func TestSocketOutlivesTheProcess(t *testing.T) {
	worker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Forwarded-Proto"))
	}))
	defer worker.Close()
	dir := must(os.MkdirTemp("", "proxy"))
	defer func() { _ = os.RemoveAll(dir) }()
	plan := fmt.Appendf(nil, `{"version":1,"stop_timeout":5000000000,"slots":[{"name":"r@1","role":"serve","network":"tcp","address":%q}]}`, worker.Listener.Addr())
	if err := os.WriteFile(filepath.Join(dir, "plan.json"), plan, 0o600); err != nil {
		t.Fatal(err)
	}
	socket := must(net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "app")}))
	file := must(socket.File())
	notices := must(net.ListenPacket("unixgram", filepath.Join(dir, "notify")))
	defer func() { _, _, _ = socket.Close(), file.Close(), notices.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	deadline, _ := ctx.Deadline()

	for range 2 {
		client := must(net.Dial("unix", socket.Addr().String()))
		_, _ = client.SetDeadline(deadline), notices.SetDeadline(deadline)
		must(io.WriteString(client, "GET / HTTP/1.0\r\nX-Forwarded-Proto: https\r\n\r\n"))
		proxy := exec.CommandContext(ctx, "sh", "-c", `LISTEN_PID=$$ exec "$@"`, "sh", os.Args[0], "--control", dir)
		proxy.Env = append(os.Environ(), "RUN_AS_PROXY=1", "LISTEN_FDS=1", "NOTIFY_SOCKET="+notices.LocalAddr().String())
		proxy.ExtraFiles, proxy.Stderr = []*os.File{file}, os.Stderr
		if err := proxy.Start(); err != nil {
			t.Fatal(err)
		}
		notice := make([]byte, 64)
		if n, _, err := notices.ReadFrom(notice); string(notice[:n]) != "READY=1" {
			t.Errorf("notice = %q, %v", notice[:n], err)
		}
		if reply, err := io.ReadAll(client); !strings.HasSuffix(string(reply), "\r\n\r\nhttps") {
			t.Errorf("reply = %q, %v", reply, err)
		}
		_, _ = client.Close(), proxy.Process.Signal(syscall.SIGTERM)
		if err := proxy.Wait(); err != nil {
			t.Errorf("exit after SIGTERM: %v", err)
		}
	}
}

func TestLinksLittle(t *testing.T) {
	imports := string(must(exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()))
	for _, heavy := range []string{"yaml", "prometheus", "dbus", "koanf", "starlark"} {
		if strings.Contains(imports, heavy) {
			t.Errorf("the proxy links %s, and runs once per app", heavy)
		}
	}
}
