package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

func TestMetrics(t *testing.T) {
	const (
		first, second = "127.0.0.1:9751", "127.0.0.1:9752"
		ofShop        = `{app="shop",tenant="acme"} `
		ofPool        = `{pool="agents",tenant="acme"} `
		apps          = "    apps: {shop: {listen: '" + shopAddress + "', runtime: " + nodeRuntime + "}}\n"
	)
	config := func(address, apps string) string {
		pools := poolsConfig(sleepPool("agents", "max_active: 1"))
		return strings.Replace(pools, "server: {", "server: {metrics: {listen: '"+address+"'}, ", 1) + apps
	}
	testbed.Need(t, testbed.Program("promtool", "prometheus"))
	testbed.Run(t, func(b *testbed.Bed) {
		send := func(method, address, target, host string) (int, string) {
			request, err := http.NewRequest(method, "http://"+address+target, nil)
			b.Must(err)
			request.Host = host
			response, err := b.Client().Do(request)
			b.Must(err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			b.Must(err)
			return response.StatusCode, string(body)
		}
		expect := func(address string, lines ...string) (text string) {
			b.Eventually(func() error {
				_, text = send(http.MethodGet, address, "/metrics", "")
				for _, line := range lines {
					if !strings.Contains(text, "\nscalws_"+line+"\n") {
						name := line[:strings.IndexAny(line, "{ ")]
						return fmt.Errorf("no line scalws_%s among %q", line, regexp.MustCompile("(?m)^scalws_"+name+".*").FindAllString(text, -1))
					}
				}
				return nil
			})
			return text
		}
		agent := b.Serve(config(first, apps))
		b.WaitReady(shop, 1)
		b.Get(shopAddress, "/")

		// An agent that is held up finds the old proxy gone, and these requests only in its unread reports.
		agent.Signal(syscall.SIGSTOP)
		for range 19 {
			b.Get(shopAddress, "/")
		}
		b.Systemctl("restart", shopProxyService)
		agent.Signal(syscall.SIGCONT)
		for range 3 {
			send(http.MethodGet, shopAddress, "/?status=500", "")
		}
		pool := b.Pool(agents)
		pool.Acquire("ana")
		pool.Release("ana")
		pool.Acquire("bob")
		if _, err := pool.TryAcquire(t.Context(), admin.Claim{Identity: "eve"}); err == nil {
			t.Error("a full pool gave a session")
		}
		b.Ctl("pause", shop)
		text := expect(b.Admin,
			"app_requests_total"+ofShop+"23", "app_errors_total"+ofShop+"3", "app_request_duration_seconds_count"+ofShop+"23",
			`app_workers{app="shop",state="ready",tenant="acme"} 1`, "app_paused"+ofShop+"1", "app_queued_requests"+ofShop+"0",
			"pool_acquires_total"+ofPool+"3", "pool_evictions_total"+ofPool+"1", "pool_exhaustions_total"+ofPool+"1",
			"pool_held_sessions"+ofPool+"1", "config_refused 0")
		if !strings.Contains(text, `scalws_app_decisions_total{app="shop"`) || strings.Contains(text, `"bob"`) {
			t.Errorf("want the pause counted, and no identity:\n%s", text)
		}
		promtool := b.Command("promtool", "check", "metrics")
		promtool.Stdin, promtool.Stdout, promtool.Stderr = strings.NewReader(text), nil, nil
		if out, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool: %v\n%s", err, out)
		}

		for request, want := range map[string]int{
			"GET /metrics": 200, "POST /metrics": 405, "GET /": 404, "GET /status": 404, "GET /healthz": 404, "POST /reload": 404,
		} {
			method, target, _ := strings.Cut(request, " ")
			if got, _ := send(method, first, target, "web1.example.com"); got != want {
				t.Errorf("%s on the metrics address: %d, want %d", request, got, want)
			}
		}

		b.WriteConfig("server: [")
		b.TryCtl("reload")
		expect(first, "config_refused 1")

		holder, err := net.Listen("tcp", second)
		b.Must(err)
		b.WriteConfig(config(second, ""))
		if out := b.TryCtl("reload"); !strings.Contains(out.Stdout+out.Stderr, "server.metrics.listen is not served") {
			t.Errorf("a reload to a taken address said %+v", out)
		}
		b.Must(holder.Close())
		b.Ctl("reload")
		b.WaitFor("the removed app has no series", func() bool { return !strings.Contains(expect(second, "config_refused 0"), `app="shop"`) })
		if conn, err := net.Dial("tcp", first); err == nil {
			t.Error("the old address still listens", conn.Close())
		}
	})
}
