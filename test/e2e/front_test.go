package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	longName    = "a-name-that-is-too-long-for-the-usual-buckets.of-nginx.example.com"
	frontConfig = `
tenants:
  acme:
    apps:
      shop: {listen: "127.0.0.1:8080", hosts: [Shop.example.com., ` + longName + `], runtime: ` + nodeRuntime + `}
      blog: {listen: "{{dir}}/the blog.sock", hosts: blog.example.com, runtime: ` + nodeRuntime + `}
`
)

func TestTheServerInFrontServesAllAppsOverHTTPS(t *testing.T) {
	// Each returns the server's arguments, and the file of the authority that its certificates come from.
	for program, prepare := range map[string]func(b *testbed.Bed) ([]string, string){
		"nginx": func(b *testbed.Bed) ([]string, string) {
			b.Output("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=example.com", "-keyout", "key",
				"-addext", "subjectAltName=DNS:*.example.com,DNS:"+longName, "-out", "shop.example.com.pem")
			b.Output("cp", "shop.example.com.pem", "blog.example.com.pem")
			sites := b.Ctl("front", "nginx", "--config", b.ConfigFile, "--cert", "{host}.pem", "--key", "key")
			return b.NginxArguments(sites), b.Path("shop.example.com.pem")
		},
		"caddy": func(b *testbed.Bed) ([]string, string) {
			file := b.WriteFile("Caddyfile", "{\nadmin off\nlocal_certs\nskip_install_trust\n}\n"+b.Ctl("front", "caddy", "--config", b.ConfigFile))
			return []string{"run", "--adapter", "caddyfile", "--config", file}, b.Path("caddy/pki/authorities/local/root.crt")
		},
	} {
		t.Run(program, func(t *testing.T) {
			testbed.Need(t, testbed.Program(program, program), testbed.Program("openssl", "openssl"))
			testbed.Run(t, func(b *testbed.Bed) {
				b.Serve(frontConfig)
				arguments, authority := prepare(b)
				defer b.RunBeside(program, arguments...)()
				b.WaitReady(shop, 1)
				b.WaitReady("acme/blog", 1)
				client := frontClient(b, authority)

				for host, app := range map[string]string{"shop.example.com": shop, longName: shop, "blog.example.com": "acme/blog"} {
					var echo testbed.Echo
					b.Eventually(func() error {
						request, err := http.NewRequest(http.MethodPost, "http://"+host+"/echo", bytes.NewReader(make([]byte, 3<<20)))
						b.Must(err)
						request.Header = http.Header{"X-Forwarded-For": {"192.0.2.1"}, "X-Forwarded-Prefix": {"/forged"}}
						response, err := client.Do(request)
						if err != nil {
							return err
						}
						defer response.Body.Close()
						return json.NewDecoder(response.Body).Decode(&echo)
					})
					if h := echo.Headers; h["host"] != host || !strings.HasPrefix(h["x-forwarded-for"], "127.0.0.9") || h["x-forwarded-proto"] != "https" ||
						h["x-forwarded-prefix"] != "" || echo.Env["SCALWS_APP"] != app || echo.Bytes != 3<<20 {
						t.Errorf("for %s, %s got %d bytes with %v", host, echo.Env["SCALWS_APP"], echo.Bytes, h)
					}
				}
				if response, err := client.Get("https://other.example.com/"); err == nil {
					response.Body.Close()
					t.Errorf("an unknown name gives %s", response.Status)
				}

				socket, _, err := websocket.Dial(t.Context(), "wss://blog.example.com", &websocket.DialOptions{HTTPClient: client})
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

// frontClient finds every name on loopback, and calls from 127.0.0.9.
func frontClient(b *testbed.Bed, authority string) *http.Client {
	roots := x509.NewCertPool()
	b.WaitFor("there is a certificate authority", func() bool {
		text, _ := os.ReadFile(authority) // Caddy makes it as it starts
		return roots.AppendCertsFromPEM(text)
	})
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}}
	return &http.Client{Timeout: b.Patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return dialer.DialContext(ctx, network, "127.0.0.1:"+port)
		},
	}}
}

func TestStaticFilesWakeNoWorker(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.WriteFile(b.AppDir+"/assets/site.css", "body {}")
		b.WriteFile(b.AppDir+"/assets/.env", "secret")
		b.Must(os.Symlink(b.WriteFile("shared/logo.svg", "<svg/>"), b.AppDir+"/assets/logo.svg"))
		config := strings.Replace(shopConfig(nodeRuntime, "{min: 0, idle_timeout: 100ms}"), "runtime:", "static: {/assets/: assets}\n        runtime:", 1)
		b.Serve(config)
		b.WaitApp(shop, "sleeps", func(app admin.App) bool { return app.State == admin.AppSleeping && len(app.Slots) == 0 })
		expect := func(want map[string]string) {
			for path, text := range want {
				if got := askPython(b, "127.0.0.1", "localhost", path, http.Header{}, nil); got != text {
					t.Errorf("%s gives %q, want %q", path, got, text)
				}
			}
		}
		expect(map[string]string{"/assets/site.css": "body {}", "/assets/.env": "404 Not Found", "/assets/logo.svg": "404 Not Found"})
		if said := b.TryCtl("check", "--config", b.ConfigFile); said.Code != 0 || !strings.Contains(said.Stderr, `"/assets/logo.svg" gives 404`) {
			t.Errorf("check says %+v, want it to name the link", said)
		}
		b.WaitFor("the log names the link", func() bool { return strings.Contains(b.Ctl("logs", shop), "shared/logo.svg") })
		for _, e := range b.Entries(shop, "applied") {
			if e.Rule == "wake" {
				t.Errorf("the app woke: %+v", e)
			}
		}

		b.WriteConfig(strings.Replace(config, "{type", `{follow: "{{dir}}/shared", type`, 1))
		b.Ctl("reload")
		expect(map[string]string{"/assets/logo.svg": "<svg/>"})
		if echo := b.Get(shopAddress, "/assets/none.css"); echo.PID == 0 {
			t.Errorf("a path that names no file gives %+v, want the app's answer", echo)
		}
	})
}
