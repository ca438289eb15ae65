// Package docroot decides what a URL's path means in a PHP app's directory.
package docroot

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Kind is what to do with a request.
type Kind int

// The kinds.
const (
	NotFound Kind = iota
	File          // serve it
	Script        // run it
	AddSlash      // redirect to the directory
)

// A Target is a request's meaning.
type Target struct {
	Kind Kind
	// Name is the file's URL path, and Real its path in the root with symlinks resolved.
	Name, Real string
	// PathInfo follows a script's name.
	PathInfo string
}

// A Root is a directory with no symlink in its own path, and the patterns that it withholds.
type Root struct {
	Dir  string
	Deny []string
}

// Resolve takes a decoded path.
func (r Root) Resolve(urlPath string) Target {
	clean := path.Clean("/" + urlPath)
	if strings.ContainsRune(urlPath, 0) || slices.Contains(strings.Split(urlPath, "/"), "..") || r.withholds(clean) {
		return Target{}
	}
	slash := ""
	if strings.HasSuffix(urlPath, "/") && clean != "/" {
		slash = "/"
	}
	// The first file on the way ends the name, so /up.jpg/x.php names up.jpg and runs nothing.
	end := 0
	for segment := range strings.SplitSeq(clean[1:], "/") {
		end += 1 + len(segment)
		info, err := os.Stat(r.Dir + clean[:end])
		switch {
		case err != nil && isSource(path.Base(clean)):
			return Target{}
		case err != nil:
			return r.file("/index.php", "")
		case !info.IsDir():
			return r.file(clean[:end], clean[end:]+slash)
		}
	}
	for _, index := range []string{"index.php", "index.html"} {
		if target := r.file(path.Join(clean, index), ""); target.Kind != NotFound && slash == "" && clean != "/" {
			return Target{Kind: AddSlash, Name: clean}
		} else if target.Kind != NotFound {
			return target
		}
	}
	return r.file("/index.php", "")
}

// file judges both the name and where it leads, so that no symlink gets round a rule.
func (r Root) file(name, rest string) Target {
	resolved, err := filepath.EvalSymlinks(r.Dir + name)
	real, inside := strings.CutPrefix(resolved, strings.TrimSuffix(r.Dir, "/")+"/")
	if err != nil || !inside || r.withholds(name) || r.withholds("/"+real) {
		return Target{}
	}
	switch info, err := os.Stat(resolved); {
	case err != nil || !info.Mode().IsRegular():
		return Target{}
	case path.Ext(name) == ".php" && path.Ext(real) == ".php":
		return Target{Kind: Script, Name: name, Real: real, PathInfo: rest}
	case rest != "" || isSource(path.Base(name)) || isSource(path.Base(real)):
		return Target{}
	default:
		return Target{Kind: File, Name: name, Real: real}
	}
}

// isSource also knows the copies that editors and people leave, such as config.php.bak.
func isSource(name string) bool {
	extensions := strings.Split(strings.ToLower(name), ".")[1:]
	return slices.ContainsFunc(extensions, func(e string) bool {
		return strings.HasPrefix(e, "php") || slices.Contains([]string{"phtml", "pht", "phar", "inc"}, strings.TrimRight(e, "~# "))
	})
}

func (r Root) withholds(clean string) bool {
	if strings.Contains(strings.TrimPrefix(clean+"/", "/.well-known/"), "/.") || strings.HasPrefix(clean, "/.well-known/.") {
		return true
	}
	return slices.ContainsFunc(r.Deny, func(pattern string) bool { return denies(pattern, clean) })
}

// denies matches a path and all below it, in any letter case. A * matches
// anything, slashes too, and a pattern with no leading slash matches at any depth.
func denies(pattern, clean string) bool {
	if !strings.HasPrefix(pattern, "/") {
		pattern = "*/" + pattern
	}
	parts := strings.Split(strings.ToLower(strings.TrimSuffix(pattern, "/"))+"/", "*")
	rest, ok := strings.CutPrefix(strings.ToLower(clean)+"/", parts[0])
	for i := 1; ok && i < len(parts); i++ {
		_, rest, ok = strings.Cut(rest, parts[i])
	}
	return ok
}
