package project

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

type manifest struct {
	Main         string
	Scripts      struct{ Start string }
	Dependencies map[string]any
}

var (
	// plainStart needs no shell, and so no npm between systemd and the server.
	plainStart = regexp.MustCompile(`^node( +[\w./=@-]+)+$`)
	// listensOnPort hands PORT to listen as it is, so that a socket's path will do.
	listensOnPort = regexp.MustCompile(`(=|listen\(|normalizePort\()\s*process\.env\.PORT\b`)
	needsNumber   = regexp.MustCompile(`(?i)listen\(\s*\{|(parseInt|Number)\(\s*port\b|[(=,]\s*(\+|~~)\s*port\b|\bport\s*[|*]\s*\d`)
)

func (p *Project) node() error {
	var m manifest
	if text := bytes.TrimPrefix(p.read("package.json"), []byte("\ufeff")); len(text) > 0 {
		if err := json.Unmarshal(text, &m); err != nil {
			return fmt.Errorf("%s: %w; mend it, then try again", filepath.Join(p.dir, "package.json"), err)
		}
	}
	if m.Dependencies["next"] != nil || p.has(".next/standalone/server.js") {
		p.next()
		return nil
	}
	script := p.first(m.Main, m.Main+".js", "server.js", "server.mjs", "index.js", "index.mjs", "app.js")
	command := []string{"node", script}
	switch start := strings.TrimSpace(m.Scripts.Start); {
	case plainStart.MatchString(start):
		command = strings.Fields(start)
		last := command[len(command)-1]
		script = p.first(last, last+".js")
	case start != "":
		command, script = []string{"npm", "start"}, ""
	case script == "":
		return nil
	}
	p.begin("Node.js", "node", "")
	p.set("command", list(command...), "it must listen on process.env.PORT")
	if source := p.read(script); !listensOnPort.Match(source) || needsNumber.Match(source) {
		p.set("socket", "tcp", "PORT is a number; bind process.env.HOST, which is loopback")
	}
	p.finishNode()
	if m.Dependencies["socket.io"] != nil {
		p.workers = append(p.workers, line{"affinity", "client-ip", "socket.io's polls must reach one worker"})
	}
	return nil
}

func (p *Project) next() {
	if p.has(".next/standalone/server.js") {
		p.begin("Next.js", "node", ".next/standalone")
		p.set("command", list("node", "server.js"), "")
	} else {
		p.begin("Next.js", "node", "")
		p.set("command", list("node", "node_modules/next/dist/bin/next", "start", "-H", "127.0.0.1"), "run next build first")
	}
	p.set("socket", "tcp", "Next.js needs a number in PORT")
	p.finishNode()
}

// finishNode sets what all Node.js apps share.
func (p *Project) finishNode() {
	p.eventLoop = true
	p.set("env", "{NODE_ENV: production}", "")
	p.useEnvFile()
}
