package testbed

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

func TestLoadCountsLossesAndDoubles(t *testing.T) {
	b := newBed(t)
	log, err := os.OpenFile(filepath.Join(b.AppDir, deliveryLog), os.O_WRONLY|os.O_APPEND, 0)
	b.Must(err)
	defer log.Close()
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.URL.Query().Get("id")
		size, _ := io.Copy(io.Discard, r.Body)
		n := count.Add(1)
		if n != 2 {
			fmt.Fprintln(log, id, 1, 100)
		}
		switch n {
		case 3: // a GET on a used connection, which http.Transport would repeat
			panic(http.ErrAbortHandler)
		case 4:
			w.WriteHeader(http.StatusBadGateway)
		case 5:
			size++
		case 6:
			fmt.Fprintln(log, id, 2, 200)
		}
		fmt.Fprintf(w, `{"id": %q, "bytes": %d}`, id, size)
	}))
	defer server.Close()

	load := b.StartLoad(Traffic{Address: server.Listener.Addr().String(), Clients: 1})
	load.WaitMore(8)
	if report := load.Stop(); len(report.Failed) != 4 || len(report.Doubled) != 1 {
		t.Errorf("failed %v, doubled %v; want 4 and 1", report.Failed, report.Doubled)
	}
}

func TestSampleAppUnderLoad(t *testing.T) {
	Need(t, Program("node", "nodejs"))
	b := newBed(t)
	socket := b.Path("app.sock")
	ctx, stop := context.WithCancel(t.Context())
	node := b.command(ctx, "node", "server.js")
	node.Dir, node.Env = b.AppDir, append(node.Env, "PORT="+socket, "SCALWS_SLOT=1")
	b.Must(node.Start())
	defer func() { stop(); _ = node.Wait() }()
	b.Eventually(func() error { _, err := os.Stat(socket); return err })

	load := b.StartLoad(Traffic{Address: socket})
	load.WaitMore(20)
	if echo := load.Check().All[0].Echo; echo.PID != node.Process.Pid || echo.Slot != "1" {
		t.Errorf("echo = %+v, want PID %d in slot 1", echo, node.Process.Pid)
	}
}
