// Package version names the release that a binary was built from.
package version

// version is set by the linker's -X flag.
var version string

// String returns the release, or "devel" for a build that was given none.
func String() string {
	if version == "" {
		return "devel"
	}
	return version
}
