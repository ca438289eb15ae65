package project

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A pm2App is one entry of an ecosystem file. Each key is taken out as it is carried over, so those that are left are known.
type pm2App struct {
	name, dir string
	keys      map[string]any
	command   []string
	env       map[string]string
	serves    bool
}

var (
	webName     = regexp.MustCompile(`(?i)(^|[^a-z])(web|api|www|server|site|frontend|backend)($|[^a-z])`)
	listensCall = regexp.MustCompile(`\.listen\(`)
	// looksSecret names a variable that must stay out of a command, which any user can read.
	looksSecret = regexp.MustCompile(`(?i)pass|secret|token|key|ur[li]|dsn|auth|credential`)
	pm2Size     = regexp.MustCompile(`(?i)^[\d.]+ *[KMG]B?$|^\d{7,}$`)
)

func (p *Project) pm2(file string) error {
	entries, rest, err := p.readEcosystem(file)
	if err == nil && len(entries) > mostProcesses {
		err = fmt.Errorf("it has more than %d apps", mostProcesses)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\nMend it, or move it away and write the entry by hand", filepath.Join(p.dir, file), err)
	}
	for _, key := range slices.Sorted(maps.Keys(rest)) {
		p.note("The section %q of %s is left out.", key, file)
	}
	var apps []*pm2App
	for _, keys := range entries {
		apps = append(apps, p.newPM2App(keys))
	}
	i := slices.IndexFunc(apps, func(app *pm2App) bool { return app.serves })
	if i < 0 && p.kind != "" {
		i = slices.IndexFunc(apps, func(app *pm2App) bool {
			return !app.isJob() && (webName.MatchString(app.name) || len(apps) == 1 && p.get("command") == list(app.command...))
		})
	}
	if len(apps) == 0 {
		return nil
	}
	first := apps[max(i, 0)]
	if i >= 0 {
		p.pm2Web(first)
	} else {
		p.serveNothing()
		p.note("No app in %s seems to listen on a port, so the entry has no address.", file)
	}
	p.replace("directory", scalar(first.dir), "")
	shared := maps.Clone(first.env)
	for _, app := range apps {
		switch {
		case i >= 0 && app == first:
		case app.serves:
			p.note("%q is left out, since it listens on a port too. Give it an entry of its own, or a route.", app.name)
			continue
		default:
			p.pm2Companion(app, first.dir, shared)
		}
		p.noteLeftovers(app)
	}
	if len(shared) > 0 {
		p.replace("env", mapping(shared), "")
	}
	if len(apps) > 1 && len(shared) > 0 {
		p.note("All the app's processes get the variables under runtime.env.")
	}
	return nil
}

func (p *Project) newPM2App(keys map[string]any) *pm2App {
	app := &pm2App{keys: keys, env: map[string]string{}}
	script := app.take("script")
	app.name, app.dir = cmp.Or(app.take("name"), strings.TrimSuffix(filepath.Base(script), filepath.Ext(script))), app.take("cwd")
	if app.dir = filepath.Clean(app.dir); !filepath.IsAbs(app.dir) {
		app.dir = filepath.Join(p.dir, app.dir)
	}
	// A relative path moves on with each release.
	script = strings.TrimPrefix(script, app.dir+"/")
	for _, key := range []string{"env", "env_production"} {
		values, _ := keys[key].(map[string]any)
		for name, value := range values {
			if value == nil || strings.HasPrefix(name, "SCALWS_") {
				p.note("The variable %s of %q is left out, since it has no value here, or is one that scalws sets.", name, app.name)
			} else {
				app.env[name] = text(value)
			}
		}
		delete(keys, key)
	}
	interpreter := cmp.Or(app.take("interpreter"), app.take("exec_interpreter"),
		map[string]string{".js": "node", ".mjs": "node", ".cjs": "node", ".py": "python3", ".rb": "ruby", ".php": "php", ".sh": "bash", ".ts": "bun"}[filepath.Ext(script)])
	switch inProject, _ := filepath.Rel(p.dir, filepath.Join(app.dir, script)); {
	case strings.Contains(script, " ") && !p.has(inProject):
		app.command = words(script)
	case interpreter != "" && interpreter != "none":
		app.command = slices.Concat([]string{interpreter}, app.takeWords("node_args"), app.takeWords("interpreter_args"), []string{filepath.Clean(script)})
		app.serves = listensCall.Match(p.read(inProject))
	case p.has(inProject) && !strings.Contains(script, "/"):
		app.command = []string{"./" + script}
	default:
		app.command = []string{script}
	}
	app.command = append(app.command, app.takeWords("args")...)
	app.serves = (app.serves || app.env["PORT"] != "") && !app.isJob()
	if port := app.env["PORT"]; port != "" {
		p.note("%q had the port %s. Here listen is its address, and scalws gives each worker a PORT of its own.", app.name, port)
		delete(app.env, "PORT")
	}
	return app
}

func text(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func (app *pm2App) take(key string) string {
	defer delete(app.keys, key)
	return text(app.keys[key])
}

var quotedWord = regexp.MustCompile(`(?:[^\s"']+|"[^"]*"|'[^']*')+`)

// takeWords reads a list, or a string in which quotes keep words together.
func (app *pm2App) takeWords(key string) (all []string) {
	items, isList := app.keys[key].([]any)
	for _, item := range items {
		all = append(all, text(item))
	}
	if line := app.take(key); !isList {
		for _, word := range quotedWord.FindAllString(line, -1) {
			if quote := strings.IndexAny(word, `"'`); quote >= 0 {
				word = strings.ReplaceAll(word, word[quote:quote+1], "")
			}
			all = append(all, word)
		}
	}
	return all
}

// isJob knows pm2's way to run a command on a schedule.
func (app *pm2App) isJob() bool {
	return app.keys["cron_restart"] != nil && app.keys["autorestart"] == false
}

// takeLimits returns those of its settings that go under workers.
func (app *pm2App) takeLimits() (limits []line) {
	if ms, err := strconv.Atoi(text(app.keys["kill_timeout"])); err == nil && ms >= 100 {
		limits = append(limits, line{"stop_timeout", app.take("kill_timeout") + "ms", ""})
	}
	if pm2Size.MatchString(text(app.keys["max_memory_restart"])) {
		limits = append(limits, line{"max_memory", scalar(app.take("max_memory_restart")), ""})
	}
	return limits
}

func (p *Project) takeInstances(app *pm2App) int {
	given := app.take("instances")
	n, err := strconv.Atoi(cmp.Or(given, "1"))
	if err != nil || n < 1 || n > 1000 {
		p.note("%q had instances: %s, which goes by the host's cores. Set its workers.min and workers.max.", app.name, given)
		return 1
	}
	return n
}

func (p *Project) pm2Web(app *pm2App) {
	if p.serveWith(app.command); p.scales {
		p.least = p.takeInstances(app)
		p.workers = append(p.workers, app.takeLimits()...)
	}
}

func (p *Project) pm2Companion(app *pm2App, dir string, shared map[string]string) {
	var own []string
	if app.dir != dir {
		relative, _ := filepath.Rel(dir, app.dir)
		own = []string{"-C", relative}
	}
	for _, name := range slices.Sorted(maps.Keys(app.env)) {
		switch other, set := shared[name]; {
		case set && other == app.env[name]:
		case !looksSecret.MatchString(name):
			own = append(own, name+"="+app.env[name])
		case set:
			p.note("The variable %s of %q is left out, since another process has another value for it, and it may be a secret.", name, app.name)
		default:
			shared[name] = app.env[name]
		}
	}
	if own != nil {
		app.command = slices.Concat([]string{"env"}, own, app.command)
	}
	switch schedule := strings.Fields(text(app.keys["cron_restart"])); {
	case app.isJob():
		if len(schedule) == 6 {
			p.note("The schedule of %q had a field for seconds, %q, which is left out.", app.name, schedule[0])
			schedule = schedule[1:]
		}
		delete(app.keys, "cron_restart")
		delete(app.keys, "autorestart")
		p.jobs = append(p.jobs, process{p.nameFor(app.name), app.command, []line{{"schedule", scalar(strings.Join(schedule, " ")), ""}}})
	case app.keys["autorestart"] == false:
		p.note("%q is left out, since it runs only once. Make it deploy.before, or run it with scalwsctl exec.", app.name)
		clear(app.keys)
	default:
		settings := []string{fmt.Sprint("min: ", p.takeInstances(app))}
		for _, l := range app.takeLimits() {
			settings = append(settings, l.key+": "+l.value)
		}
		p.background = append(p.background, process{p.nameFor(app.name), app.command, []line{{"workers", "{" + strings.Join(settings, ", ") + "}", ""}}})
	}
}

// noteLeftovers is silent only about a key that asks for what scalws does anyway.
func (p *Project) noteLeftovers(app *pm2App) {
	maps.DeleteFunc(app.keys, func(key string, value any) bool {
		return key == "watch" && value == false || key == "autorestart" && value == true || key == "exec_mode" && value == "fork"
	})
	if len(app.keys) > 0 {
		p.note("These settings of %q have no counterpart here, and are left out: %s.", app.name, strings.Join(slices.Sorted(maps.Keys(app.keys)), ", "))
	}
}

func mapping(values map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, scalar(name)+": "+scalar(values[name]))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}
