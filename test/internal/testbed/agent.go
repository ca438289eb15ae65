package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// agentUnit is the packaged unit, in which every agent of the guest runs.
const agentUnit = "scalwsd.service"

// An Agent is one scalwsd process.
type Agent struct {
	bed *Bed
	// cmd is scalwsd or, in the guest, a systemctl that waits for its unit to end.
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// AgentArgs are the flags that give scalwsd the bed's manager, config and state.
func (b *Bed) AgentArgs() []string {
	args := []string{"--config", b.ConfigFile, "--state-dir", b.StateDir}
	if !b.system {
		args = append(args, "--user")
	}
	return args
}

// Serve writes the config and starts an agent.
func (b *Bed) Serve(config string) *Agent {
	b.t.Helper()
	b.WriteConfig(config)
	return b.StartAgent()
}

// StartAgent starts scalwsd with AgentArgs, and waits until it answers.
func (b *Bed) StartAgent() *Agent {
	b.t.Helper()
	agent := b.LaunchAgent(b.AgentArgs()...)
	agent.WaitUp()
	return agent
}

// LaunchAgent starts scalwsd with exactly these flags, and waits for nothing.
func (b *Bed) LaunchAgent(args ...string) *Agent {
	b.t.Helper()
	log, err := os.OpenFile(b.Path(fmt.Sprintf("agent-%d.log", len(b.agents)+1)), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	b.Must(err)
	defer log.Close()
	a := &Agent{bed: b, log: log.Name(), exited: make(chan struct{})}
	if b.system {
		b.installAgentUnit(args, a.log)
		a.cmd = b.command(context.Background(), "systemctl", "start", "--wait", agentUnit)
	} else {
		a.cmd = b.command(context.Background(), b.Binary("scalwsd"), args...)
	}
	a.cmd.Stdout, a.cmd.Stderr = log, log
	b.Must(a.cmd.Start())
	b.agents = append(b.agents, a)
	go func() {
		_ = a.cmd.Wait() // Wait reads the outcome from ProcessState
		close(a.exited)
	}()
	return a
}

// installAgentUnit loads the package's units as they are. A drop-in names the bed's
// binaries and files, and keeps an agent that a test has killed from coming back.
func (b *Bed) installAgentUnit(args []string, log string) {
	b.t.Helper()
	root, err := moduleRoot()
	b.Must(err)
	for source, name := range map[string]string{
		agentUnit: agentUnit, "scalwsd-thaw.service": "scalwsd-thaw.service", "shutdown.conf": "scalws-.service.d/shutdown.conf",
	} {
		text, err := os.ReadFile(filepath.Join(root, "packaging", source))
		b.Must(err)
		b.WriteFile(filepath.Join(b.UnitDir(), name), string(text))
	}
	b.WriteFile(filepath.Join(b.UnitDir(), agentUnit+".d/bed.conf"), fmt.Sprintf(`[Service]
ExecStart=
ExecStart=%s %s
ExecReload=
ExecReload=%s reload
Environment=SCALWS_ADMIN=%s
StandardOutput=append:%s
Restart=no
`, b.Binary("scalwsd"), strings.Join(args, " "), b.Binary("scalwsctl"), b.Admin, log))
	b.Systemctl("daemon-reload")
}

// WaitUp waits until the admin API answers.
func (a *Agent) WaitUp() {
	a.bed.t.Helper()
	a.bed.Eventually(func() error {
		a.bed.t.Helper()
		if !a.Running() {
			a.bed.t.Fatalf("scalwsd ended: %s", a.cmd.ProcessState)
		}
		_, err := a.bed.adminBody("/status")
		return err
	})
}

// PID returns the agent's process ID.
func (a *Agent) PID() int {
	a.bed.t.Helper()
	if !a.bed.system {
		return a.cmd.Process.Pid
	}
	pid, err := strconv.Atoi(a.bed.Property(agentUnit, "MainPID"))
	a.bed.Must(err)
	return pid
}

// Running reports whether the process has yet to exit.
func (a *Agent) Running() bool {
	select {
	case <-a.exited:
		return false
	default:
		return true
	}
}

// Log returns all that the agent has printed.
func (a *Agent) Log() string {
	text, _ := os.ReadFile(a.log)
	return string(text)
}

// Signal sends a signal to the agent, which must be running.
func (a *Agent) Signal(sig syscall.Signal) {
	a.bed.t.Helper()
	a.bed.Must(a.signal(sig))
}

func (a *Agent) signal(sig syscall.Signal) error {
	if !a.bed.system {
		return a.cmd.Process.Signal(sig)
	}
	if result := a.bed.Exec("systemctl", "kill", "--kill-whom=main", fmt.Sprintf("--signal=%d", sig), agentUnit); result.Code != 0 {
		return errors.New(result.Stderr)
	}
	return nil
}

// Wait waits for the agent to exit, and returns its exit code. In the guest, every failure is 1.
func (a *Agent) Wait() int {
	a.bed.t.Helper()
	select {
	case <-a.exited:
	case <-time.After(a.bed.Patience):
		a.bed.t.Fatalf("scalwsd still runs after %s", a.bed.Patience)
	}
	return a.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and expects a clean exit.
func (a *Agent) Stop() {
	a.bed.t.Helper()
	a.Signal(syscall.SIGTERM)
	if code := a.Wait(); code != 0 {
		a.bed.t.Fatalf("after SIGTERM, scalwsd ended with exit status %d", code)
	}
}

// Kill sends SIGKILL and waits for the process to end.
func (a *Agent) Kill() {
	// The signal fails if the agent has ended, or if its unit has yet to start it.
	for a.Running() {
		if a.signal(syscall.SIGKILL) == nil {
			<-a.exited
		}
	}
}
