package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

const (
	initName      = "scalws-sandbox-init"
	reportStarted = "started"

	controlFD = 3
	reportFD  = 4
)

// entered keeps a program that would not act as init from starting itself again,
// without end.
var entered bool

// Enter must be the first call in main, or TestMain, of a program that starts
// sandboxes. A sandbox's init is that same program, started again; there Enter
// does the work and never returns. Anywhere else it returns at once.
func Enter() {
	entered = true
	if len(os.Args) < 3 || os.Args[0] != initName || os.Getpid() != 1 {
		return
	}
	// The kernel kills what remains in the namespace when its init exits.
	syscall.Exit(runInit(os.Args[1] == "true", os.Args[2:]))
}

func runInit(privateNetwork bool, argv []string) int {
	syscall.CloseOnExec(controlFD)
	syscall.CloseOnExec(reportFD)
	report := os.NewFile(reportFD, "report")
	// Signals come over the control pipe. Ignoring these would be inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	signals := make(chan syscall.Signal, 64)
	go readControl(os.NewFile(controlFD, "control"), signals)

	command, err := boot(privateNetwork, argv)
	if err != nil {
		fmt.Fprint(report, err)
		return exitBroken
	}
	fmt.Fprint(report, reportStarted)
	report.Close()
	go func() {
		for sig := range signals {
			_ = command.Signal(sig) // fails only once the command is gone
		}
	}()
	return reapUntil(command.Pid)
}

func readControl(control *os.File, signals chan<- syscall.Signal) {
	var sig [1]byte
	for {
		if _, err := control.Read(sig[:]); err != nil {
			syscall.Exit(exitBroken)
		}
		signals <- syscall.Signal(sig[0])
	}
}

func boot(privateNetwork bool, argv []string) (*os.Process, error) {
	if err := mountPrivate(); err != nil {
		return nil, err
	}
	if privateNetwork {
		if err := raiseLoopback(); err != nil {
			return nil, fmt.Errorf("bring loopback up: %w", err)
		}
	}
	if err := startServices(); err != nil {
		return nil, err
	}
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = commandEnv()
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := command.Start()
	return command.Process, err
}

// outerManagerVariables lead to a manager that cannot be reached from inside.
var outerManagerVariables = []string{
	"NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES",
	"INVOCATION_ID", "DBUS_SYSTEM_BUS_ADDRESS",
}

func commandEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(outerManagerVariables, name)
	})
	return append(env, insideVariable+"=1", "XDG_RUNTIME_DIR="+runtimeDir, "DBUS_SESSION_BUS_ADDRESS="+busAddress)
}

// reapUntil collects every child, orphans included, and returns the exit code of pid.
func reapUntil(pid int) int {
	for {
		var status syscall.WaitStatus
		reaped, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case reaped == pid:
			return exitCode(status)
		case err != nil && !errors.Is(err, syscall.EINTR):
			return exitBroken
		}
	}
}
