package cli

import (
	"errors"
	"os"
	"os/exec"
)

// exitStatus ends the program in silence, since another has had its say.
type exitStatus int

func (exitStatus) Error() string { return "another program failed" }

// HandOver runs a program on this one's streams, and makes its exit status this one's.
func HandOver(cmd *exec.Cmd) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitStatus(max(exit.ExitCode(), 1))
	}
	return err
}

// Exit makes the exit status of a command that ran elsewhere this program's.
func Exit(status int) error { return exitStatus(status) }
