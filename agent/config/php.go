package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

var phpSettings = []*setting{
	section("php", "The FPM pool.",
		value("binary", filePath, "", "The FPM program; left out, the newest that is installed.",
			func(s scope) *string { return &s.runtime.PHP.Binary }),
		value("max_children", integer(1, 1000), "8", "The most PHP processes.",
			func(s scope) *int { return &s.runtime.PHP.MaxChildren }),
		value("ini", iniSettings, "", "PHP settings, by name.",
			func(s scope) *map[string]string { return &s.runtime.PHP.INI }),
		value("admin_ini", iniSettings, "", "PHP settings that no script can change, by name.",
			func(s scope) *map[string]string { return &s.runtime.PHP.AdminINI }),
	).finished(checkINI),
}

func checkINI(s scope, v *visit) {
	for name := range s.runtime.PHP.AdminINI {
		if _, twice := s.runtime.PHP.INI[name]; twice {
			s.faults.add(v.get("ini").get(name).place, "%s.ini: %s is in admin_ini too; remove one", v.path, name)
		}
	}
}

var (
	denyPattern = matching("path pattern", `^/*[^/]`, `write it as in /private or "*.sql"`)
	iniName     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.]{0,127}$`)
)

var iniSettings = kind[map[string]string]{shape{name: "variables"}, func(n *node) (map[string]string, error) {
	if n.kind != yaml.MappingNode && !n.null {
		return nil, errors.New("takes NAME: value pairs, as in {memory_limit: 256M}")
	}
	var faults Faults
	settings := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(n.keys)) {
		switch value := n.keys[name]; {
		case !iniName.MatchString(name):
			faults.add(value.place, "%s is not a PHP setting's name; use letters, digits, dots and underscores", quote(name))
		case value.kind != yaml.ScalarNode || len(value.text) > maxScalarBytes || strings.ContainsFunc(value.text, unicode.IsControl):
			faults.add(value.place, "%s takes one line of at most %d bytes", name, maxScalarBytes)
		case strings.Contains(value.text, "$pool"):
			faults.add(value.place, "%s has $pool, which FPM would replace however it is quoted; write the value without it", name)
		default:
			settings[name] = value.text
		}
	}
	if len(faults) > 0 {
		return nil, faults
	}
	return settings, nil
}}

// FindFPM returns the named FPM program or, with "", the newest that is installed.
func FindFPM(dir, binary string, env map[string]string) (string, error) {
	names := []string{binary}
	if binary == "" {
		// Debian's carry their version, as in php-fpm8.2.
		names, _ = filepath.Glob("/usr/sbin/php-fpm[0-9]*")
		slices.SortFunc(names, func(x, y string) int { return slices.Compare(fpmVersion(y), fpmVersion(x)) })
		names = append(names, "php-fpm")
	}
	for _, name := range names {
		if path, err := FindProgram(dir, name, env); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("the FPM program %s was not found; install it (apt install php-fpm, dnf install php-fpm), or name it in php.binary",
		quote(cmp.Or(binary, "php-fpm")))
}

func fpmVersion(path string) []int {
	var major, minor int
	_, _ = fmt.Sscanf(filepath.Base(path), "php-fpm%d.%d", &major, &minor)
	return []int{major, minor}
}
