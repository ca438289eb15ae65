package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// An Agent is one scalwsd process.
type Agent struct {
	bed    *Bed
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
	log, err := os.Create(b.Path(fmt.Sprintf("agent-%d.log", len(b.agents)+1)))
	b.Must(err)
	defer log.Close()
	a := &Agent{bed: b, log: log.Name(), exited: make(chan struct{})}
	a.cmd = b.command(context.Background(), b.Binary("scalwsd"), args...)
	a.cmd.Stdout, a.cmd.Stderr = log, log
	b.Must(a.cmd.Start())
	b.agents = append(b.agents, a)
	go func() {
		_ = a.cmd.Wait() // Wait reads the outcome from ProcessState
		close(a.exited)
	}()
	return a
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
func (a *Agent) PID() int { return a.cmd.Process.Pid }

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
	a.bed.Must(a.cmd.Process.Signal(sig))
}

// Wait waits for the agent to exit, and returns its exit code.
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
	_ = a.cmd.Process.Kill() // fails only if it has ended
	<-a.exited
}
