package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

var ecosystemFiles = strings.Fields(`ecosystem.config.js ecosystem.config.cjs ecosystem.config.mjs ecosystem.config.json ecosystem.config.yaml ecosystem.config.yml
	ecosystem.json ecosystem.yaml ecosystem.yml pm2.config.js pm2.config.cjs pm2.json process.json process.yaml process.yml`)

const evaluateTimeout = 10 * time.Second

// printExports is given the file's path, and its text on standard input, since its user may be unable to read the file.
const printExports = `
const fs = require('fs'), Module = require('module'), path = process.argv[1], source = fs.readFileSync(0, 'utf8');
try { process.chdir(require('path').dirname(path)); } catch {}
const print = (exported) => {
  fs.writeSync(3, JSON.stringify(exported, (key, value) => typeof value === 'function' ? 'a function' : value === undefined ? null : value));
  process.exit(0);
};
if (/^\s*export\s+default\b/m.test(source)) {
  import('data:text/javascript,' + encodeURIComponent(source)).then((loaded) => print(loaded.default));
} else {
  const loaded = new Module(path);
  loaded.filename = path;
  loaded.paths = Module._nodeModulePaths(require('path').dirname(path));
  loaded._compile(source, path);
  print(loaded.exports);
}`

// readEcosystem returns the file's apps, and its other keys.
func (p *Project) readEcosystem(name string) (apps []map[string]any, rest map[string]any, err error) {
	text := bytes.TrimPrefix(p.read(name), []byte("\ufeff"))
	if strings.HasSuffix(name, "js") {
		if text, err = p.evaluate(name, text); err != nil {
			return nil, nil, err
		}
	}
	// YAML reads JSON too, but takes no tab for an indentation.
	if strings.HasSuffix(name, ".json") {
		text = bytes.ReplaceAll(text, []byte("\t"), []byte(" "))
	}
	var file any
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, nil, err
	}
	listed, isList := file.([]any)
	if rest, _ = file.(map[string]any); rest["apps"] != nil {
		if listed, isList = rest["apps"].([]any); !isList {
			listed = []any{rest["apps"]}
		}
		delete(rest, "apps")
	} else if !isList {
		listed, rest = []any{file}, nil
	}
	for i, item := range listed {
		app, _ := item.(map[string]any)
		if app["script"] == nil {
			return nil, nil, fmt.Errorf("app %d has no script", i+1)
		}
		apps = append(apps, app)
	}
	return apps, rest, nil
}

// evaluate runs an ecosystem file that is a program, with an empty environment and never as root.
func (p *Project) evaluate(name string, source []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), evaluateTimeout)
	defer cancel()
	output, into, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	var complaint head
	cmd := exec.CommandContext(ctx, "node", "-e", printExports, filepath.Join(p.dir, name))
	cmd.Stdin, cmd.Stderr, cmd.ExtraFiles, cmd.WaitDelay = bytes.NewReader(source), &complaint, []*os.File{into}, time.Second
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	who := withoutRoot(cmd, p.dir)
	err = cmd.Start()
	if _ = into.Close(); err != nil {
		return nil, fmt.Errorf("it is a program, and node could not be run %s to read it: %w", who, err)
	}
	_ = output.SetReadDeadline(time.Now().Add(evaluateTimeout))
	text, err := io.ReadAll(io.LimitReader(output, maxSourceBytes))
	_ = output.Close()
	if err = errors.Join(cmd.Wait(), err); err != nil {
		return nil, fmt.Errorf("node, run %s for %v at most, could not evaluate it: %w\n%s", who, evaluateTimeout, err, bytes.TrimSpace(complaint))
	}
	p.note("%s was evaluated %s, with no variables set. Check any value that it takes from process.env.", name, who)
	return text, nil
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const kept = 1000
	*h = append(*h, p[:min(len(p), kept-len(*h))]...)
	return len(p), nil
}
