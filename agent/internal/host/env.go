package host

import (
	"os"
	"path/filepath"

	"github.com/scalws/scalws/agent/internal/atomicfile"
	"github.com/scalws/scalws/units"
)

// EnvFile has a revision's environment. Beside it, a file for each slot has its PORT.
const EnvFile = "env"

// WriteEnv keeps values out of unit files and their properties, which anyone can read.
func WriteEnv(path string, env map[string]string) error {
	text, err := units.EnvironmentFile(env)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, []byte(text), 0o600)
}
