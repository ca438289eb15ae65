package project

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scalws/scalws/agent/config"
)

// mostFollowed is the limit of runtime.follow.
const mostFollowed = 32

func (p *Project) php() error {
	index := p.first("public/index.php", "web/index.php", "public_html/index.php", "webroot/index.php", "index.php")
	if index == "" {
		return nil
	}
	p.begin("PHP", "php-fpm", filepath.Dir(index))
	p.scales = false
	p.set("php", "{max_children: 8}", "FPM sizes its own pool, up to this")
	var deny []string
	switch {
	case index != "index.php":
		p.set("writable", list(p.dir), "for caches and logs beside the document root")
		if p.has("artisan") {
			deny = []string{"/storage/*.php"}
		}
	case p.has("wp-login.php"):
		deny = []string{"/wp-content/uploads/*.php"}
	case p.has("composer.json"):
		deny = []string{"/vendor", "/composer.*"}
	}
	if deny != nil {
		p.set("deny", list(deny...), "neither served nor run")
	}
	root := filepath.Join(p.dir, filepath.Dir(index))
	p.followLinks(config.Runtime{Directory: root, PHP: config.PHPPool{Deny: deny}}, root)
	return nil
}

// followLinks allows the directories that the symlinks in served lead into, and those that theirs do.
func (p *Project) followLinks(r config.Runtime, served string) {
	for len(r.Follow) < mostFollowed {
		var dirs []string
		for to := range maps.Values(r.LinksOut(served)) {
			if info, err := os.Stat(to); err == nil && !info.IsDir() {
				to = filepath.Dir(to)
			}
			dirs = append(dirs, to)
		}
		if len(dirs) == 0 {
			break
		}
		// The shortest goes first, since it may hold others.
		r.Follow = append(r.Follow, slices.MinFunc(dirs, strings.Compare))
	}
	// A path within the project stays relative, so that it holds for the next release too.
	project, _ := filepath.EvalSymlinks(p.dir)
	from, _ := filepath.EvalSymlinks(r.Directory)
	for i, dir := range r.Follow {
		if relative, err := filepath.Rel(from, dir); err == nil && strings.HasPrefix(dir+"/", project+"/") {
			r.Follow[i] = relative
		}
	}
	if r.Follow != nil {
		p.set("follow", list(r.Follow...), "its symlinks lead here; remove any that must not be served")
	}
}
