package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	systemPython  = "/usr/bin/python3"
	forkedPool    = "process_pool: true, preload: true"
	demandScaling = "scaling: {type: demand}"
	flaskBlog     = "acme/blog"
	portalHost    = "portal.example.com"
	eagerScaling  = "scaling: {type: threshold, min_requests: 1, up_windows: 1, up_cooldown: 1s, rollback: off}"
)

func runPython(t *testing.T, body func(b *testbed.Bed)) {
	t.Helper()
	const find = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
	need := []string{"gunicorn", "uvicorn", "flask", "django", "fastapi", "websockets", "numpy"}
	if exec.Command(systemPython, append([]string{"-c", find}, need...)...).Run() != nil {
		testbed.Need(t, fmt.Errorf("%s lacks one of %q: install their python3-* packages", systemPython, need))
	}
	testbed.Run(t, body)
}

func pythonRecipe(b *testbed.Bed, heading string, oldNew ...string) string {
	return testbed.AppsConfig(b.Recipe("runtimes.md", heading, append(oldNew, "/srv/", "{{dir}}/")...))
}

func makeVenv(b *testbed.Bed, dir string, flags ...string) {
	b.Output(systemPython, slices.Concat([]string{"-m", "venv", "--without-pip"}, flags, []string{dir})...)
}

// askPython sends a GET, or with a body a POST, from a loopback address.
func askPython(b *testbed.Bed, from, host, path string, header http.Header, body io.Reader) string {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, "http://"+shopAddress+path, body)
	b.Must(err)
	request.Host, request.Header = host, header
	client := b.Client()
	client.Transport.(*http.Transport).DialContext = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext
	response, err := client.Do(request)
	b.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	b.Must(err)
	if response.StatusCode != http.StatusOK {
		return response.Status
	}
	return string(text)
}

func checkPythonSeesClient(t *testing.T, b *testbed.Bed) {
	t.Helper()
	forwarded := http.Header{"X-Forwarded-For": {"198.51.100.1, 203.0.113.7"}, "X-Forwarded-Proto": {"https"}}
	for _, c := range []struct {
		from, want string
		header     http.Header
	}{
		{"127.0.0.1", "https 203.0.113.7", forwarded},
		{"127.0.0.9", "http 127.0.0.9", forwarded},
		{"127.0.0.9", "http 127.0.0.9", http.Header{}},
	} {
		if got := askPython(b, c.from, portalHost, "/client", c.header, nil); got != c.want {
			t.Errorf("from %s with %v, the app sees %q, want %q", c.from, c.header, got, c.want)
		}
	}
}

func TestFlaskPoolScalesOut(t *testing.T) {
	runPython(t, func(b *testbed.Bed) {
		b.InstallApp("flask", "blog")
		b.Serve(pythonRecipe(b, "Flask", "max: 8", "max: 3", demandScaling, eagerScaling))
		if app := b.WaitReady(flaskBlog, 1); app.TargetConcurrency != 1 {
			t.Errorf("target concurrency = %d, want 1", app.TargetConcurrency)
		}
		checkPythonSeesClient(t, b)

		load := b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 6, Delay: 100 * time.Millisecond})
		// With no cap, requests would wait in the worker's backlog instead.
		b.WaitApp(flaskBlog, "queues in the proxy", func(app admin.App) bool { return app.Window != nil && app.Window.Queued > 0 })
		b.WaitReady(flaskBlog, 3)
		load.WaitMore(20)
		workers := map[int]bool{}
		for _, e := range load.Check().All {
			workers[e.Echo.PID] = true
		}
		if len(workers) != 3 {
			t.Errorf("the workers %v answered, want 3", workers)
		}
	})
}

func TestOnePythonServerOnlyGetsRecommendations(t *testing.T) {
	runPython(t, func(b *testbed.Bed) {
		b.InstallApp("flask", "blog")
		b.Serve(pythonRecipe(b, "Flask", forkedPool, `server_workers: 3, socket: tcp, args: [--env, SCALWS_SLOT=from-args]`, "max: 8, ", "", demandScaling, eagerScaling))
		first := b.WaitApp(flaskBlog, "counts 3 workers", func(app admin.App) bool { return app.Ready == 3 && app.Target == 3 })
		checkPythonSeesClient(t, b)

		load := b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 8, Delay: 100 * time.Millisecond})
		if e := b.WaitEntry(flaskBlog, "scale_up", "recommended"); e.Old != 3 || !strings.Contains(e.Reason, "process_pool") {
			t.Errorf("recommended %+v, want more than 3 and a reason that names process_pool", e)
		}
		if got := b.Deliveries()[load.Check().All[0].ID]; len(got) != 1 || got[0].Slot != "from-args" {
			t.Errorf("delivered to %v, want a worker with the variable from args", got)
		}
		if app := b.App(flaskBlog); len(app.Slots) != 1 || app.Slots[0].PID != first.Slots[0].PID || len(changes(b.Entries(flaskBlog, "applied"))) > 0 {
			t.Errorf("slots = %+v, want the first server alone and no change applied", app.Slots)
		}
	})
}

func TestDjangoInAVenv(t *testing.T) {
	runPython(t, func(b *testbed.Bed) {
		venv := b.InstallApp("django", "portal") + "/.venv"
		makeVenv(b, venv, "--system-site-packages")
		b.WriteFile("portal/staticfiles/site.css", "body {}")
		b.Serve(pythonRecipe(b, "Django", "preload: true", "preload: true\n    ready_path: /"))
		b.WaitForked("acme/portal", 1)
		if got := askPython(b, "127.0.0.1", portalHost, "/static/site.css", http.Header{}, nil); got != "body {}" {
			t.Errorf("a static file gives %q", got)
		}
		checkPythonSeesClient(t, b)
		checkHosts := func() {
			for host, want := range map[string]string{portalHost: venv, "other.example.com": "400 Bad Request"} {
				if got := askPython(b, "127.0.0.1", host, "/", http.Header{}, nil); got != want {
					t.Errorf("Host %s gives %q, want %q", host, got, want)
				}
			}
		}
		checkHosts()

		var form bytes.Buffer
		file, writer := bytes.Repeat([]byte("0123456789"), 300_000), multipart.NewWriter(&form)
		part, err := writer.CreateFormFile("file", "digits.txt")
		b.Must(err)
		_, _ = part.Write(file)
		b.Must(writer.Close())
		for name, body := range map[string]io.Reader{"sized": bytes.NewReader(form.Bytes()), "chunked": io.MultiReader(&form)} {
			got := askPython(b, "127.0.0.1", portalHost, "/upload", http.Header{"Content-Type": {writer.FormDataContentType()}}, body)
			if want := fmt.Sprintf("%x", sha256.Sum256(file)); got != want {
				t.Errorf("a %s upload gives %q, want %s", name, got, want)
			}
		}

		const hosts = "hosts: [" + portalHost + "]"
		b.WriteConfig(pythonRecipe(b, "Django", hosts, "hosts: [other.example.com]"))
		if said := b.Ctl("reload"); !strings.Contains(said, "answered its probe with 400 for the host other.example.com") || !strings.Contains(said, "ready_host") {
			t.Errorf("a deploy whose probe stops at ALLOWED_HOSTS says %q", said)
		}
		b.WriteConfig(pythonRecipe(b, "Django", hosts, ""))
		if said := b.Ctl("reload"); strings.Contains(said, "Warning") {
			t.Errorf("a deploy with no host name says %q", said)
		}
		checkHosts()
		b.Output("sed", "-i", "s/HttpResponse(sys.prefix)/1 \\/ 0/", "portal/portal/urls.py")
		refusedAtStartTimeout(t, func(startTimeout string) testbed.Result {
			reloadWith(b, pythonRecipe(b, "Django", hosts, "", "max: 8", startTimeout))
			return b.TryCtl("restart", "portal")
		}, "answered 500")
	})
}

func TestFastAPI(t *testing.T) {
	runPython(t, func(b *testbed.Bed) {
		makeVenv(b, b.InstallApp("fastapi", "api")+"/.venv", "--system-site-packages")
		b.Serve(pythonRecipe(b, "FastAPI"))
		b.WaitReady("acme/api", 1)
		checkPythonSeesClient(t, b)
		checkWebSocket(t, b)

		b.WriteConfig(pythonRecipe(b, "FastAPI", forkedPool, "venv: .venv, socket: tcp, args: --log-level warning"))
		b.Ctl("reload")
		b.WaitApp("acme/api", "is one server of 2 workers", func(app admin.App) bool { return app.Ready == 2 && len(app.Slots) == 1 })
		checkPythonSeesClient(t, b)
		checkWebSocket(t, b)
	})
}

func TestMissingPythonPartsAreNamed(t *testing.T) {
	runPython(t, func(b *testbed.Bed) {
		dir := b.InstallApp("flask", "blog")
		b.WriteFile("blog/needy.py", "import left_out\n")
		makeVenv(b, dir+"/full", "--system-site-packages")
		makeVenv(b, dir+"/bare")
		makeVenv(b, dir+"/stale")
		b.Must(os.Remove(dir + "/stale/bin/python3"))
		b.Serve(pythonRecipe(b, "Flask"))
		b.WaitReady("acme/blog", 1)
		configure := func(keys string) { b.WriteConfig(pythonRecipe(b, "Flask", `app: "app:app", `+forkedPool, keys)) }

		for keys, want := range map[string]string{
			"venv: none":                  "python3 -m venv " + dir + "/none",
			"venv: stale":                 "python3 -m venv " + dir + "/stale",
			"venv: bare":                  dir + "/bare/bin/pip install gunicorn",
			"venv: bare, interface: asgi": dir + "/bare/bin/pip install uvicorn",
		} {
			configure(`app: "app:app", ` + keys)
			for _, args := range [][]string{{"check", "--config", b.ConfigFile}, {"reload"}} {
				if got := b.TryCtl(args...); got.Code != 1 || strings.Count(got.Stdout+got.Stderr, want) != 1 {
					t.Errorf("%s with %s: %+v, want a refusal that says %q once", args[0], keys, got, want)
				}
			}
		}
		// Only a start can find these.
		for keys, wants := range map[string][]string{
			"venv: full":                          {"no module 'left_out'", dir + "/full/bin/pip install"},
			"interface: asgi":                     {"no module 'left_out'", "apt install"},
			"interface: asgi, process_pool: true": {"no module 'left_out'", "apt install"},
			forkedPool:                            {"no module 'left_out'", "apt install"},
			"venv: bare, env: {PYTHONPATH: lib}":  {"no module 'gunicorn'", dir + "/bare/bin/pip install"},
		} {
			configure(`app: "needy:app", ` + keys)
			got := b.TryCtl("reload")
			ctlRefuses(t, got, append(wants, "exited")...)
		}
		checkPythonSeesClient(t, b)
	})
}
