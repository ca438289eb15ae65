package project

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/scalws/scalws/agent/config"
)

// pythonApps are tried in order. The first group of each is the callable's name.
var pythonApps = []struct {
	pattern         *regexp.Regexp
	kind, call, api string
}{
	{assignedFrom("FastAPI|Starlette|Litestar|Quart"), "ASGI", "", "asgi"},
	{assignedFrom("Flask"), "Flask", "", "wsgi"},
	{assignedFrom("get_wsgi_application"), "Django", "", "wsgi"},
	{assignedFrom("Bottle|App|create_app"), "WSGI", "", "wsgi"},
	{regexp.MustCompile(`(?m)^def (create_app)\(`), "WSGI", "()", "wsgi"},
	{regexp.MustCompile(`(?m)^def (app|application)\(`), "WSGI", "", "wsgi"},
	{regexp.MustCompile(`(?m)^async def (app|application)\(`), "ASGI", "", "asgi"},
}

func assignedFrom(makers string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(\w+) *(?::[^=\n]+)?= *(?:\w+\.)?(?:` + makers + `)\(`)
}

func (p *Project) python() error {
	likely := []string{"wsgi.py", "app.py", "main.py", "asgi.py"}
	for _, file := range slices.Concat(likely, p.glob("*/wsgi.py"), p.glob("*.py"), p.glob("*/main.py"), p.glob("*/app.py"), p.glob("*/__init__.py")) {
		source := p.read(file)
		for _, app := range pythonApps {
			if m := app.pattern.FindSubmatch(source); m != nil && !strings.HasPrefix(file, "test") {
				module := strings.TrimSuffix(strings.TrimSuffix(file, ".py"), "/__init__")
				p.pythonApp(app.kind, strings.ReplaceAll(module, "/", ".")+":"+string(m[1])+app.call, app.api)
				return nil
			}
		}
	}
	return nil
}

func (p *Project) pythonApp(kind, app, api string) {
	p.begin(kind, "python", "")
	p.set("app", scalar(app), "")
	server := "gunicorn"
	if api == "asgi" {
		server, p.eventLoop = "uvicorn", true
	}
	p.set("interface", api, "runs on "+server)
	if venvs := p.glob("*/pyvenv.cfg"); len(venvs) > 0 {
		p.set("venv", scalar(path.Dir(venvs[0])), "it must have "+server)
	}
	p.set("process_pool", "true", "each worker is a slot that scalws can scale")
	p.set("preload", "true", "import the app once, and fork each worker from it")
	p.useEnvFile()
	if kind == "Django" && len(p.glob("staticfiles/*")) > 0 {
		p.app = append(p.app, line{"static", "{/static: staticfiles}", "served by the proxy; match STATIC_URL and STATIC_ROOT"})
		p.followLinks(config.Runtime{Directory: p.dir}, filepath.Join(p.dir, "staticfiles"))
	}
}
