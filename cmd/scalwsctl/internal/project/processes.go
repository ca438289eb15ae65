package project

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// mostProcesses is the limit of background, and of jobs.
const mostProcesses = 100

// A process is one that a Procfile or pm2 runs beside the web server.
type process struct {
	name    string
	command []string
	// settings are those beside its command.
	settings []line
}

// moveIn adds what a Procfile or a pm2 ecosystem file says. It may be all that is known of the project.
func (p *Project) moveIn() (err error) {
	switch ecosystem := p.first(ecosystemFiles...); {
	case ecosystem != "":
		err = p.pm2(ecosystem)
		if p.has("Procfile") {
			p.note("Procfile was not read, since %s was.", ecosystem)
		}
	case p.has("Procfile"):
		p.procfile()
	}
	if err == nil && len(p.background)+len(p.jobs) > mostProcesses {
		err = fmt.Errorf("%s has more than %d processes; split them among several apps", p.dir, mostProcesses)
	}
	return err
}

func (p *Project) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// nameFor returns a name that is valid and free.
func (p *Project) nameFor(given string) string {
	base := cmp.Or(nameFrom(given, 28), "worker")
	name := base
	for n := 2; slices.ContainsFunc(slices.Concat(p.background, p.jobs), func(other process) bool { return other.name == name }); n++ {
		name = fmt.Sprint(base, "-", n)
	}
	if name != given {
		p.note("%q is called %s here.", given, name)
	}
	return name
}

var (
	plainWords = regexp.MustCompile(`^[\w@%+=:,./ \t-]+$`)
	assignment = regexp.MustCompile(`^\w+=`)
)

// words splits a shell's command line, or leaves it to a shell where it needs one.
func words(commandLine string) []string {
	if plainWords.MatchString(strings.ReplaceAll(commandLine, "$PORT", "")) && !assignment.MatchString(commandLine) {
		return strings.Fields(commandLine)
	}
	return []string{"sh", "-c", commandLine}
}

func (p *Project) get(key string) string {
	if i := slices.IndexFunc(p.runtime, func(l line) bool { return l.key == key }); i >= 0 {
		return p.runtime[i].value
	}
	return ""
}

// replace sets a key of the runtime, whether or not it has a value.
func (p *Project) replace(key, value, why string) {
	if i := slices.IndexFunc(p.runtime, func(l line) bool { return l.key == key }); i >= 0 {
		p.runtime[i] = line{key, value, why}
	} else {
		p.set(key, value, why)
	}
}

func (p *Project) keepOnly(keys ...string) {
	p.runtime = slices.DeleteFunc(p.runtime, func(l line) bool { return !slices.Contains(keys, l.key) })
}

// serveNothing makes it an app with no address.
func (p *Project) serveNothing() {
	if p.kind == "" {
		p.beginPlain()
	}
	p.keepOnly("type", "directory", "venv", "env", "env_file", "expand_env_file", "writable")
	p.unserved, p.scales, p.app = true, false, nil
}

// beginPlain is for a project in which no server was recognised.
func (p *Project) beginPlain() {
	switch venvs := p.glob("*/pyvenv.cfg"); {
	case len(venvs) > 0:
		p.begin("Python", "python", "")
		p.set("venv", scalar(strings.TrimSuffix(venvs[0], "/pyvenv.cfg")), "")
	case p.has("package.json"):
		p.begin("Node.js", "node", "")
	default:
		p.begin("plain", "exec", "")
	}
	p.useEnvFile()
}

// serveWith has the web workers run a command, unless scalws has a better way to run the same.
func (p *Project) serveWith(command []string) {
	text := strings.Join(command, " ")
	switch {
	case p.get("command") == list(command...):
		return
	case p.get("type") == "php-fpm":
		p.note("The web command %q is left out, since scalws runs PHP-FPM itself.", text)
		return
	case p.pythonServer(command):
		return
	case p.kind == "" && command[0] == "node":
		p.begin("Node.js", "node", "")
		p.useEnvFile()
	case p.kind == "":
		p.beginPlain()
	}
	if p.get("type") == "python" {
		if venv := p.get("venv"); venv != "" {
			p.replace("env", "{PATH: "+scalar(p.dir+"/"+strings.Trim(venv, `"`)+"/bin:/usr/local/bin:/usr/bin:/bin")+"}", "")
		}
		p.replace("type", "exec", "")
	}
	p.keepOnly("type", "directory", "env", "env_file", "expand_env_file")
	p.replace("directory", scalar(p.dir), "")
	p.set("command", list(command...), "it must listen on $PORT")
	p.set("socket", "tcp", "PORT is a number; bind $HOST, which is loopback")
	p.eventLoop = p.eventLoop || command[0] == "node"
}

var pythonCallable = regexp.MustCompile(`^[A-Za-z_][\w.]*(:[A-Za-z_]\w*|\.[wa]sgi)$`)

// pythonServer reports whether it could turn a gunicorn or uvicorn command into settings.
func (p *Project) pythonServer(command []string) bool {
	api := map[string]string{"gunicorn": "wsgi", "uvicorn": "asgi"}[command[0]]
	var app string
	var args, dropped []string
	for i := 1; i < len(command); i++ {
		switch option, _, attached := strings.Cut(command[i], "="); {
		case slices.Contains([]string{"-b", "--bind", "--host", "--port", "-w", "--workers", "--log-file"}, option):
			if dropped = append(dropped, command[i]); !attached && i+1 < len(command) {
				i++
				dropped = append(dropped, command[i])
			}
		case app == "" && pythonCallable.MatchString(command[i]) && !slices.Contains([]string{"-c", "--config"}, command[i-1]):
			app = command[i]
		default:
			args = append(args, command[i])
		}
	}
	if api == "" || app == "" {
		return false
	}
	if !strings.Contains(app, ":") {
		app += ":application"
	}
	kind := cmp.Or(p.kind, "Python")
	if p.get("type") != "python" {
		kind = "Python"
	}
	*p = Project{dir: p.dir, Notes: p.Notes, before: p.before, background: p.background, jobs: p.jobs}
	if p.pythonApp(kind, app, api); args != nil {
		p.set("args", list(args...), "")
	}
	if dropped != nil {
		p.note("%q is left out of the web command, since scalws sets the address, the workers and the log.", strings.Join(dropped, " "))
	}
	return true
}
