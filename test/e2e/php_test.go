package e2e

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	wiki      = "acme/wiki"
	wikiSlots = "scalws-acme-wiki-*@*.service"
)

// phpEcho is the answer of test/apps/php.
type phpEcho struct {
	SHA256             string
	Files, Server, INI map[string]string
	Master, Visits     int
}

func runPHP(t *testing.T, body func(b *testbed.Bed)) {
	t.Helper()
	_, err := config.FindFPM("/", "", nil)
	testbed.Need(t, err)
	testbed.Run(t, func(b *testbed.Bed) {
		b.InstallApp("php", "wiki")
		body(b)
	})
}

func wikiConfig(b *testbed.Bed, oldNew ...string) string {
	return testbed.AppsConfig(b.Recipe("runtimes.md", "PHP", append(oldNew, "/srv/wiki", b.Path("wiki"))...))
}

// askPHP sends target as it is typed, follows no redirect, and sends a body in chunks.
func askPHP(b *testbed.Bed, method, target, body string, headers ...string) (*http.Response, string) {
	request, err := http.NewRequest(method, "http://"+shopAddress, nil)
	b.Must(err)
	request.URL.Opaque = target
	if body != "" {
		request.Body = io.NopCloser(strings.NewReader(body))
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	client := b.Client()
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	b.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	b.Must(err)
	return response, string(text)
}

func echoPHP(b *testbed.Bed, method, target, body string, headers ...string) (echo phpEcho) {
	if response, text := askPHP(b, method, target, body, headers...); json.Unmarshal([]byte(text), &echo) != nil {
		b.Must(fmt.Errorf("%s %s: %s: %.300q", method, target, response.Status, text))
	}
	return echo
}

func TestPHPServesRunsAndRefuses(t *testing.T) {
	runPHP(t, func(b *testbed.Bed) {
		const secret = `<?php echo "secret";`
		for _, name := range []string{
			"../outside.txt", "../outside.php", ".env", ".git/config", "docs/.htpasswd", ".well-known/.key", ".hidden.php",
			"config.php.bak", "config.php~", "LOUD.PHP", "db.inc", "page.phtml", "private/key.txt", "private/run.php", "uploads/2025/x.php", "up.jpg",
		} {
			b.WriteFile("wiki/public/"+name, secret)
		}
		for _, name := range []string{".well-known/security.txt", "docs/index.html", "uploads/a b.txt", "privateer.txt"} {
			b.WriteFile("wiki/public/"+name, "public")
		}
		for link, to := range map[string]string{
			"out.txt": "../outside.txt", "out.php": "../outside.php", "parent": "..", "env.txt": ".env",
			"source.txt": "index.php", "image.php": "up.jpg", "open": "private", "alias.txt": "privateer.txt",
		} {
			b.Must(os.Symlink(to, b.Path("wiki/public/"+link)))
		}
		b.Serve(wikiConfig(b))
		b.WaitReady(wiki, 1)

		for _, target := range []string{
			"/.env", "/%2eenv", "/.git/config", "/docs/.htpasswd", "/.well-known/.key", "/.well-known/../.env", "/.hidden.php", "/env.txt",
			"/config.php.bak", "/config.php~", "/LOUD.PHP", "/db.inc", "/page.phtml", "/source.txt", "/missing.php",
			"/../outside.txt", "/%2e%2e/outside.txt", "/docs/..%2f..%2foutside.php", "/out.txt", "/out.php", "/parent/outside.txt",
			"/up.jpg/x.php", "/up.jpg%00.php", "/image.php",
			"/private/key.txt", "//private/run.php", "/%70rivate/key.txt", "/open/key.txt", "/uploads/2025/x.php", "/uploads/2025/x.php/more",
		} {
			if response, text := askPHP(b, "GET", "http://localhost"+target, ""); response.StatusCode != http.StatusNotFound || strings.Contains(text, "secret") {
				t.Errorf("%s: %s %.80q, want 404", target, response.Status, text)
			}
		}
		for target, want := range map[string]string{
			"/.well-known/security.txt": "public", "/docs/": "public", "/uploads/a%20b.txt": "public",
			"/privateer.txt": "public", "/alias.txt": "public", "/up.jpg": secret,
		} {
			if response, text := askPHP(b, "GET", target, ""); text != want {
				t.Errorf("%s: %s %.80q, want %q", target, response.Status, text, want)
			}
		}
		if response, text := askPHP(b, "GET", "/style.css", "", "Range", "bytes=0-3"); text != "body" || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/css") {
			t.Errorf("a range of a style sheet: %q with %v", text, response.Header)
		}
		if response, _ := askPHP(b, "GET", "/docs?a=1", ""); response.Header.Get("Location") != "/docs/?a=1" {
			t.Errorf("a directory without its slash: %s with %v", response.Status, response.Header)
		}
		if response, _ := askPHP(b, "POST", "/style.css", "x"); response.StatusCode != http.StatusMethodNotAllowed {
			t.Errorf("POST to a file: %s", response.Status)
		}
		for target, want := range map[string]string{
			"/": "/index.php  ", "/posts/7?a=b%20c": "/index.php  a=b%20c", "/tool.php": "/tool.php  ",
			"/tool.php/a%20b/c/?d": "/tool.php /a b/c/ d", "/index.php/x.php": "/index.php /x.php ",
		} {
			s := echoPHP(b, "GET", target, "").Server
			if got := s["SCRIPT_NAME"] + " " + s["PATH_INFO"] + " " + s["QUERY_STRING"]; got != want || s["REQUEST_URI"] != target {
				t.Errorf("%s: script, path info and query are %q for %s, want %q", target, got, s["REQUEST_URI"], want)
			}
		}

		// The larger is past PHP's default limits, which the recipe raises.
		for _, size := range []int{5, 9 << 20} {
			data := strings.Repeat("0123456", size/7+1)
			sum := fmt.Sprintf("%x", sha256.Sum256([]byte(data)))
			form := "--B\r\nContent-Disposition: form-data; name=\"f\"; filename=\"f.txt\"\r\n\r\n" + data + "\r\n--B--\r\n"
			if echoPHP(b, "PUT", "/", data).SHA256 != sum || echoPHP(b, "POST", "/", form, "Content-Type", "multipart/form-data; boundary=B").Files["f"] != sum {
				t.Errorf("a chunked upload of %d bytes arrived changed", len(data))
			}
		}

		if response, text := askPHP(b, "PUT", "/talk.php", strings.Repeat("x", 8<<20)); strings.TrimLeft(text, ".") != "8388608" {
			t.Errorf("a script that answers before it reads: %s %.80q", response.Status, text)
		}
		for size, want := range map[int]int{60 << 10: http.StatusOK, 65 << 10: http.StatusRequestHeaderFieldsTooLarge} {
			if response, _ := askPHP(b, "GET", "/", "", "Long", strings.Repeat("x", size)); response.StatusCode != want {
				t.Errorf("a header of %d bytes: %s, want %d", size, response.Status, want)
			}
		}

		conn, err := net.Dial("tcp", shopAddress)
		b.Must(err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: wiki\r\nContent-Length: %d\r\n\r\n", 1<<30+1)
		if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, " 413 ") {
			t.Errorf("a body past the limit: %q, %v", line, err)
		}

		for want, headers := range map[string][]string{
			"127.0.0.1 http  ":      {"Proxy", "x"},
			"203.0.113.9 https on ": {"X-Forwarded-For", "203.0.113.9", "X-Forwarded-Proto", "https"},
		} {
			s := echoPHP(b, "GET", "/", "", headers...).Server
			if got := s["REMOTE_ADDR"] + " " + s["REQUEST_SCHEME"] + " " + s["HTTPS"] + " " + s["HTTP_PROXY"]; got != want {
				t.Errorf("with %q, PHP sees %q, want %q", headers, got, want)
			}
		}
	})
}

func TestPHPSettingsArriveAsTyped(t *testing.T) {
	runPHP(t, func(b *testbed.Bed) {
		typed := map[string]string{
			"user_agent": `say "hi" ; it's # [x] = y`, "from": `${HOME} $PORT $ {$x}`, "docref_root": `C:\new\\table\`,
			"docref_ext": "PHP_VERSION", "highlight.html": `\"\${HOME}`, "highlight.string": " żółć ", "highlight.comment": "",
			"highlight.keyword": "a $b", "highlight.default": `a$`, "session.cookie_samesite": "None", "session.save_path": b.Path("sessions"),
		}
		b.Must(os.Mkdir(b.Path("sessions"), 0o700))
		b.Must(os.Chmod(b.Path("sessions"), 0o777))
		pairs, err := json.Marshal(typed)
		b.Must(err)
		b.Serve(wikiConfig(b, "ini: {", "ini: {"+string(pairs[1:len(pairs)-1])+", error_reporting: E_ALL & ~E_NOTICE & ~E_WARNING, html_errors: Off, ignore_user_abort: on, ",
			"type: php-fpm", "type: php-fpm\n    socket: tcp"))
		b.WaitReady(wiki, 1)

		ini := echoPHP(b, "GET", "/", "").INI
		typed["post_max_size"], typed["html_errors"], typed["ignore_user_abort"] = "64M", "", "1"
		for name, want := range typed {
			if ini[name] != want {
				t.Errorf("%s = %q, want %q", name, ini[name], want)
			}
		}
		if levels, _ := strconv.Atoi(ini["error_reporting"]); levels&0xf != 0b0101 {
			t.Errorf("error_reporting = %q, want all but notices and warnings", ini["error_reporting"])
		}
		response, _ := askPHP(b, "GET", "/?session=1", "")
		cookie, _, _ := strings.Cut(response.Header.Get("Set-Cookie"), ";")
		if visits := echoPHP(b, "GET", "/?session=1", "", "Cookie", "a=b", "Cookie", cookie).Visits; visits != 2 {
			t.Errorf("the session of %q has %d visits, want 2", cookie, visits)
		}
	})
}

func TestPHPIsOneMasterWithAdvisoriesOnly(t *testing.T) {
	runPHP(t, func(b *testbed.Bed) {
		b.Serve(wikiConfig(b, "  runtime:", "  workers: {autoscale: auto, scaling: {type: threshold, up_windows: 1, up_cooldown: 1s}}\n  runtime:"))
		slot := b.WaitReady(wiki, 1).Slots[0]
		if slice, master := b.Property(slot.Unit, "Slice"), echoPHP(b, "GET", "/", "").Master; slice != "scalws-acme.slice" || master != slot.PID {
			t.Errorf("master %d in %s, want %d in the tenant's slice", master, slice, slot.PID)
		}

		load := b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 12, Delay: 100 * time.Millisecond})
		load.WaitMore(60)
		load.Check()
		b.WaitFor("errors bring an advisory", func() bool {
			for range 20 {
				if response, text := askPHP(b, "GET", "/?delay=2&fail=on-purpose", ""); response.StatusCode != http.StatusInternalServerError {
					t.Fatalf("an exception: %s %.200q", response.Status, text)
				}
			}
			return len(b.Entries(wiki, "advisory")) > 0
		})
		if m := b.WaitEntry(wiki, "error_rate", "advisory").Measurements; m.Requests < 20 || m.ErrorRatio < 0.2 || m.P95Ms < 2 || m.ServiceMs < 2 || m.InFlight <= 0 {
			t.Errorf("measurements %+v", m)
		}
		if got, units := changes(b.Entries(wiki)), b.ActiveUnits(wikiSlots); len(got) > 0 || !slices.Equal(units, []string{slot.Unit}) {
			t.Errorf("decisions %q and units %q, want none and one", got, units)
		}
		b.WaitFor("the journal has the exception", func() bool { return strings.Contains(b.Ctl("logs", "wiki"), "RuntimeException: on-purpose") })
	})
}

func TestPHPFinishesItsRequestsBeforeItStops(t *testing.T) {
	runPHP(t, func(b *testbed.Bed) {
		b.Serve(wikiConfig(b))
		b.WaitReady(wiki, 1)
		// A restart drains first, so only a stop behind the agent's back shows that the signal is graceful too.
		for _, how := range []string{"restart", "signal"} {
			slot := b.WaitReady(wiki, 1).Slots[0]
			answer := make(chan error, 1)
			go func() {
				response, err := b.Client().Get("http://" + shopAddress + "/?id=" + how + "&until=" + how)
				if err == nil {
					defer response.Body.Close()
					err = json.NewDecoder(response.Body).Decode(&phpEcho{})
				}
				answer <- err
			}()
			b.WaitFor("PHP has the slow request", func() bool { return len(b.Deliveries()[how]) > 0 })
			ended := make(chan testbed.Result, 1)
			if how == "restart" {
				go func() { ended <- b.TryCtl("restart", "wiki") }()
				b.WaitApp(wiki, "drains the old master", func(app admin.App) bool {
					return slices.ContainsFunc(app.Slots, func(s admin.Slot) bool { return s.State == admin.SlotDraining })
				})
				if echoPHP(b, "GET", "/", "").Master == slot.PID {
					t.Error("the old master got a new request")
				}
			} else {
				b.Systemctl("stop", "--no-block", slot.Unit)
				b.WaitFor("FPM has the signal", func() bool { return strings.Count(b.Ctl("logs", "wiki"), "Finishing") == 2 })
				ended <- testbed.Result{}
			}
			b.WriteFile("wiki/"+how, "")
			if err, result := <-answer, <-ended; err != nil || result.Code != 0 || len(b.Deliveries()[how]) != 1 {
				t.Fatalf("%s: %v, %+v, delivered to %v", how, err, result, b.Deliveries()[how])
			}
			b.WaitFor("the old master is gone", func() bool { return !slices.Contains(b.PIDs(wiki), slot.PID) })
		}
	})
}

func TestPHPMistakesHaveOneMessageEach(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.InstallApp("php", "wiki")
		for _, c := range []struct{ old, new, names, advice string }{
			{"php: {", "php: {binary: php-fpm5.1, ", "php-fpm5.1", "apt install php-fpm"},
			{"ini: {", "ini: {error_log: /var/log/$pool.log, ", "$pool", "write the value without it"},
		} {
			b.WriteConfig(wikiConfig(b, c.old, c.new))
			for _, result := range []testbed.Result{b.TryCtl("check", "--config", b.ConfigFile), b.Exec(b.Binary("scalwsd"), b.AgentArgs()...)} {
				if out := result.Stdout + result.Stderr; result.Code <= 0 || strings.Count(out, c.advice) != 1 || !strings.Contains(out, c.names) {
					t.Errorf("exit status %d:\n%s", result.Code, out)
				}
			}
		}
	})
}
