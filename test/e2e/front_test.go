package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestRecipesForTheServerInFront(t *testing.T) {
	const front = "127.0.0.1:8000"
	for program, arguments := range map[string]func(b *testbed.Bed) []string{
		"nginx": func(b *testbed.Bed) []string {
			site := b.Recipe("runtimes.md", "nginx", "listen 80", "listen "+front)
			for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
				site += kind + "_temp_path temp;\n"
			}
			return []string{"-p", b.Dir, "-e", "stderr", "-c",
				b.WriteFile("nginx.conf", "daemon off; master_process off; pid pid; events {}\nhttp {\naccess_log off;\n"+site+"}")}
		},
		"caddy": func(b *testbed.Bed) []string {
			site := b.Recipe("runtimes.md", "Caddy", "shop.example.com", "http://shop.example.com:8000")
			return []string{"run", "--adapter", "caddyfile", "--config", b.WriteFile("Caddyfile", "{\nadmin off\n}\n"+site)}
		},
	} {
		t.Run(program, func(t *testing.T) {
			testbed.Need(t, testbed.Program(program, program))
			testbed.Run(t, func(b *testbed.Bed) {
				b.Serve(shopConfig(nodeRuntime, `{}`))
				server := b.Command(program, arguments(b)...)
				server.Env = append(server.Env, "XDG_DATA_HOME="+b.Dir)
				b.Must(server.Start())
				defer func() { _ = server.Process.Signal(syscall.SIGTERM); _ = server.Wait() }()
				b.WaitReady(shop, 1)

				dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}}
				client := &http.Client{Timeout: b.Patience, Transport: &http.Transport{DialContext: dialer.DialContext}}
				request, err := http.NewRequest(http.MethodGet, "http://"+front+"/echo", nil)
				b.Must(err)
				request.Host = "shop.example.com:8000"
				request.Header.Set("X-Forwarded-For", "192.0.2.1")
				var echo testbed.Echo
				b.Eventually(func() error {
					response, err := client.Do(request)
					if err != nil {
						return err
					}
					defer response.Body.Close()
					return json.NewDecoder(response.Body).Decode(&echo)
				})
				if h := echo.Headers; h["host"] != request.Host || !strings.HasPrefix(h["x-forwarded-for"], "127.0.0.9, ") || h["x-forwarded-proto"] != "http" {
					t.Errorf("the worker saw %v", h)
				}

				socket, _, err := websocket.Dial(t.Context(), "ws://"+front, &websocket.DialOptions{Host: request.Host})
				b.Must(err)
				defer func() { _ = socket.CloseNow() }()
				b.Must(socket.Write(t.Context(), websocket.MessageText, []byte("hello")))
				if _, got, err := socket.Read(t.Context()); string(got) != "hello" {
					t.Errorf("the WebSocket gave %q, %v", got, err)
				}
			})
		})
	}
}
