package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/scalws/scalws/agent/internal/docroot"
)

// mostLinks of one root are named. An upload directory may hold thousands.
const mostLinks = 50

func findWarnings(d *decoder) (warnings Faults) {
	for _, r := range d.runtimes {
		warnOfReferences(r, &warnings)
		if r.Type == PHPFPM {
			warnOfLinks(r.at.path, cmp.Or(r.at.get("follow"), r.at.get("directory")).place, refusedLinks(*r.Runtime, r.Directory, ""), &warnings)
		}
	}
	for _, s := range d.apps {
		warnOfIdleSettings(s, &warnings)
		for prefix, dir := range s.app.Static {
			at, path := s.appNode.get("static").place, s.appPath+".static"
			if err := checkDirectory(s.app.Runtime.Path(dir)); err != nil {
				warnings.add(at, "%s: %v", path, err)
			}
			warnOfLinks(path, at, refusedLinks(s.app.Runtime, s.app.Runtime.Path(dir), prefix), &warnings)
		}
	}
	return warnings
}

func warnOfLinks(path string, at place, links []docroot.Link, warnings *Faults) {
	for _, link := range links[:min(len(links), mostLinks)] {
		warnings.add(at, "%s: %s gives 404, since it is a symlink out of the root, to %s; to serve it, add that directory to runtime.follow", path, quote(link.Name), quote(link.To))
	}
	if len(links) > mostLinks {
		warnings.add(at, "%s: so do %d more symlinks", path, len(links)-mostLinks)
	}
}

func refusedLinks(r Runtime, dir, prefix string) []docroot.Link {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil
	}
	root := docroot.Root{Dir: dir, Prefix: prefix, Deny: r.PHP.Deny}
	for _, followed := range r.Follow {
		if followed, err = filepath.EvalSymlinks(r.Path(followed)); err == nil {
			root.Follow = append(root.Follow, followed)
		}
	}
	return root.RefusedLinks()
}

// LinksOut returns where the symlinks in dir lead that a runtime would refuse, by their URL paths.
func (r Runtime) LinksOut(dir string) map[string]string {
	links := map[string]string{}
	for _, link := range refusedLinks(r, dir, "") {
		links[link.Name] = link.To
	}
	return links
}

func warnOfReferences(r placedRuntime, warnings *Faults) {
	if r.EnvFile == "" {
		return
	}
	path := under(r.base(), r.EnvFile)
	info, err := os.Stat(path)
	if err != nil || info.Size() > maxEnvFileBytes {
		return
	}
	text, _ := os.ReadFile(path) // a deploy reports a file that cannot be read, or that has faults
	_, doubts, _ := r.readEnvFile(path, text)
	*warnings = slices.Concat(*warnings, doubts)
}
