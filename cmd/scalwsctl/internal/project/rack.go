package project

import (
	"bytes"
	"slices"
)

func (p *Project) rack() error {
	if !p.has("config.ru") {
		return nil
	}
	p.begin("Rack", "exec", "")
	command := []string{"puma", "--bind", "tcp://127.0.0.1:$PORT"}
	if gems := slices.Concat(p.read("Gemfile"), p.read("Gemfile.lock")); bytes.Contains(gems, []byte("puma")) {
		command = append([]string{"bundle", "exec"}, command...)
	} else if len(gems) > 0 {
		command = []string{"bundle", "exec", "rackup", "--host", "127.0.0.1", "--port", "$PORT"}
	}
	p.set("command", list(command...), "")
	p.set("socket", "tcp", "Ruby's servers read a number from PORT")
	p.set("env", "{RACK_ENV: production, RAILS_ENV: production}", "")
	p.useEnvFile()
	return nil
}
