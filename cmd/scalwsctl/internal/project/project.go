// Package project recognises a Node.js, Python, PHP or Ruby project, and writes its entry for the configuration.
package project

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxSourceBytes is how much of a source file is searched.
const maxSourceBytes = 1 << 20

// A Project is what was found in a directory.
type Project struct {
	kind, dir    string
	app, runtime []line
	workers      []line
	// scales is false where the server sizes its own pool.
	scales bool
	// eventLoop is set where one thread serves any number of requests.
	eventLoop bool
	// unserved is set for a project with no web server, and least where it says how many workers it has.
	unserved bool
	least    int

	before           []string
	background, jobs []process
	// Notes say what could not be carried over from a Procfile or from pm2.
	Notes []string
}

// A line is one setting, with its value as YAML, and why it is there.
type line struct{ key, value, why string }

// Recognise changes nothing. Node.js comes last, since the others' projects often have a package.json for their assets.
func Recognise(dir string) (*Project, error) {
	// Symlinks are kept, so that a restart follows "current" to the next release.
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fmt.Errorf("%w; name the project's directory", err)
	}
	p := &Project{dir: dir}
	for _, recognise := range []func() error{p.php, p.python, p.rack, p.node} {
		if err := recognise(); err != nil {
			return nil, err
		} else if p.kind != "" {
			break
		}
	}
	if err := p.moveIn(); err != nil || p.kind != "" {
		return p, err
	}
	return nil, fmt.Errorf("%s has no index.php, Python app, config.ru, Procfile, ecosystem file or Node.js server that is known here; "+
		"name the project's directory, or write an entry with type: exec (see man scalws.yaml)", dir)
}

func (p *Project) has(name string) bool {
	info, err := os.Stat(filepath.Join(p.dir, name))
	return err == nil && info.Mode().IsRegular()
}

func (p *Project) first(names ...string) string {
	for _, name := range names {
		if p.has(name) {
			return name
		}
	}
	return ""
}

func (p *Project) glob(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(p.dir), pattern)
	return names
}

// read returns nothing of a file that cannot be read.
func (p *Project) read(name string) []byte {
	if !p.has(name) {
		return nil
	}
	file, err := os.Open(filepath.Join(p.dir, name))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, maxSourceBytes))
	return text
}

func (p *Project) begin(kind, runtime, subdirectory string) {
	p.kind, p.scales = kind, true
	p.set("type", runtime, "")
	p.set("directory", scalar(filepath.Join(p.dir, subdirectory)), "")
}

func (p *Project) set(key, value, why string) { p.runtime = append(p.runtime, line{key, value, why}) }

func (p *Project) useEnvFile() {
	if p.has(".env") {
		p.set("env_file", scalar(filepath.Join(p.dir, ".env")), "read at each restart")
		if bytes.Contains(p.read(".env"), []byte("${")) {
			p.set("expand_env_file", "true", "it has ${NAME} references")
		}
	}
}
