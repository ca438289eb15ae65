package app

import (
	"fmt"
	"path/filepath"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/internal/atomicfile"
	"github.com/scalws/scalws/agent/internal/runtimes"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// Task sets up a one-off command. It resolves the runtime afresh, because a
// migration belongs to the release that is about to be deployed.
func (a *App) Task(by string) (*admin.Task, error) {
	a.mu.Lock()
	runtime, account := a.cfg.Runtime, a.account
	a.mu.Unlock()
	rev, err := runtimes.Resolve(runtime, account, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.id, err)
	}
	env, err := units.EnvironmentFile(rev.Env)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.id, err)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	task := &admin.Task{User: account.Name, Directory: rev.Directory, Writable: rev.Writable, EnvFile: filepath.Join(a.host.ControlDir(a.id), "exec.env")}
	if err := atomicfile.Write(task.EnvFile, []byte(env), 0o600); err != nil {
		return nil, fmt.Errorf("%s: %w", a.id, err)
	}
	// The command line stays out of the entry, which anyone on the host can read.
	a.audit("exec", policy.Applied, by, "A command was set up to run as the app.")
	return task, nil
}
