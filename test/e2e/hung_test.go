package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	hangingWSGI = `import time
def app(env, start):
    start("200 OK", [("Content-Length", "4")])
    yield b"ok"
    if env["PATH_INFO"] == "/hang":
        time.sleep(3600)
    yield b"ok"
`
	hangingPHP = `<?php
while (ob_get_level()) ob_end_flush();
echo "ok";
flush();
if (str_starts_with($_SERVER["REQUEST_URI"], "/hang")) sleep(3600);
echo "ok";
`
	// The small backlog fills after a few connections.
	smallBacklogWorker = `require("http").createServer((req, res) => res.end("okok")).listen({path: process.env.PORT, backlog: 1})`
)

func checkServes(t *testing.T, b *testbed.Bed) {
	t.Helper()
	response, err := b.Client().Get("http://" + shopAddress)
	b.Must(err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); string(body) != "okok" {
		t.Errorf("the app answered %s with %q (%v)", response.Status, body, err)
	}
}

func checkReplacedAfterHangingMidBody(t *testing.T, b *testbed.Bed, runtime, target string) {
	b.Serve(shopConfig(runtime, `{min: 1, max: 1, max_concurrency: 1, stop_timeout: 1s}`) + "        response_timeout: 1s\n")
	pid := b.WaitReady(shop, 1).Slots[0].PID
	response, err := b.Client().Get("http://" + shopAddress + target)
	b.Must(err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); string(body) != "ok" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the client read %q (%v), want the first half and a cut connection", body, err)
	}
	b.WaitEntry(shop, "hung", "failed")
	waitWorkerReplaced(b, pid, 1)
	checkServes(t, b)
}

func TestGunicornThatHangsMidBodyIsReplaced(t *testing.T) {
	runPython(t, func(b *testbed.Bed) {
		b.WriteFile("hanging.py", hangingWSGI)
		checkReplacedAfterHangingMidBody(t, b, `{type: python, directory: "{{dir}}", app: "hanging:app", process_pool: true}`, "/hang")
	})
}

func TestPHPThatHangsMidBodyIsReplaced(t *testing.T) {
	runPHP(t, func(b *testbed.Bed) {
		b.WriteFile("hanging/index.php", hangingPHP)
		checkReplacedAfterHangingMidBody(t, b, `{type: php-fpm, directory: "{{dir}}/hanging", php: {max_children: 1}}`, "/hang")
	})
}

func TestPausedWorkerWithAFullBacklogIsKept(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.WriteFile("small.js", smallBacklogWorker)
		b.Serve(shopConfig(`{type: node, directory: "{{dir}}", command: [node, small.js]}`, `{min: 1, max: 1}`))
		pid := b.WaitReady(shop, 1).Slots[0].PID
		b.Must(syscall.Kill(pid, syscall.SIGSTOP))
		b.WaitFor("the backlog is full, and the worker leaves the rotation", func() bool {
			conn, err := net.Dial("tcp", shopAddress)
			b.Must(err)
			defer conn.Close()
			fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi")
			return b.App(shop).Ready == 0
		})
		// Probes fail every 10 ms while this request waits.
		if response, err := (&http.Client{Timeout: 2 * time.Second}).Get("http://" + shopAddress); err == nil {
			t.Errorf("a stopped worker's app answered %s", response.Status)
			b.Must(response.Body.Close())
		}
		b.Must(syscall.Kill(pid, syscall.SIGCONT))
		checkServes(t, b)
		b.WaitApp(shop, "the same worker serves again", func(app admin.App) bool { return app.Ready == 1 && app.Slots[0].PID == pid })
	})
}
