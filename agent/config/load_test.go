package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		equal(t, os.MkdirAll(filepath.Dir(path), 0o700), nil)
		equal(t, os.WriteFile(path, []byte(text), 0o700), nil)
	}
	return dir
}

func TestLoadReportsHostFaultsWithTheRest(t *testing.T) {
	dir := writeTree(t, map[string]string{"bin/node": "", "conf.d/b.yml": "", "conf.d/a.yaml": "sever:", "scalws.yaml": `tenants:
  acme:
    apps:
      a: {listen: ":81", runtime: {type: exec, directory: gone, command: ./a}}
      b: {listen: ":82", runtime: {type: exec, directory: ., command: no-such-program}}
      c: {listen: ":83", runtime: {type: node, directory: ., command: bin/node -r x a.js}}
      d: {listen: ":84", runtime: {type: node, directory: ., command: bin/node -e x, env_file: .env}}
`})
	_, err := Load(filepath.Join(dir, "scalws.yaml"))
	wantFaults(t, err, "scalws.yaml:4: …gone…does not exist", ":5: …no-such-program…install", ":6: …script…a.js", ":7: …env_file",
		`a.yaml:1: …did you mean "server"`, "b.yml: …rename")
	_, err = LoadOffline(filepath.Join(dir, "scalws.yaml"))
	wantFaults(t, err, "a.yaml:1: ", "b.yml: ")
	_, err = Load(filepath.Join(dir, "none.yaml"))
	wantFaults(t, err, "none.yaml: no such file…--config")
}

func TestSourcesGiveTheSameConfig(t *testing.T) {
	text := strings.NewReplacer("/srv/shop", "../shop", "js}", "js, env: {PATH: bin}}").Replace(shop)
	dir := writeTree(t, map[string]string{"scalws.yaml": "", "conf.d/a.yaml": text, "shop/server.js": "", "shop/bin/node": ""})
	t.Chdir(dir)
	loaded, err := Load("scalws.yaml")
	if err != nil {
		t.Fatal(err)
	}
	r := loaded.Apps()[0].Runtime
	program, err := FindProgram(r.Directory, "node", r.Env)
	equal(t, err, nil)
	equal(t, program, filepath.Join(dir, "shop/bin/node"))

	t.Chdir(t.TempDir())
	equal(t, os.RemoveAll(dir), nil)
	parsed, err := Parse(loaded.Sources)
	equal(t, err, nil)
	equal(t, parsed, loaded)
}
