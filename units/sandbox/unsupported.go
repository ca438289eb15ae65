//go:build !linux

package sandbox

import (
	"fmt"
	"runtime"
	"syscall"
)

// Available reports that there is no sandbox on this system.
func Available() error {
	return fmt.Errorf("the sandbox needs Linux, and this is %s: use a Linux virtual machine", runtime.GOOS)
}

// Enter does nothing on this system.
func Enter() {}

type process struct{}

func start(*Cmd) (*process, error)           { return nil, Available() }
func (*process) signal(syscall.Signal) error { return Available() }
func (*process) wait() (int, error)          { return exitBroken, Available() }
