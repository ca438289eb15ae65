package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	runtimeDir  = "/run/user/0"
	busAddress  = "unix:path=" + runtimeDir + "/bus"
	managerHome = "/run/sandbox"

	outputSocket  = "/run/systemd/journal/stdout"
	outputBacklog = 4096

	startTimeout = time.Minute
	pollInterval = 10 * time.Millisecond
)

// startServices returns once journald listens and the manager is on its bus.
func startServices() error {
	found, err := findPrograms()
	if err != nil {
		return err
	}
	if err := writeSettings(found); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()

	output, err := listenForOutput()
	if err != nil {
		return fmt.Errorf("listen on %s: %w", outputSocket, err)
	}
	defer output.Close()
	// Only a shell knows its PID before it becomes journald.
	journald := exec.Command("/bin/sh", "-c", `LISTEN_FDS=1 LISTEN_PID=$$ exec "$0"`, found.journald)
	journald.ExtraFiles = []*os.File{output}
	// Its own network namespace keeps it from the kernel's audit socket.
	journald.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := startService(ctx, "systemd-journald", journald, journaldListens); err != nil {
		return err
	}
	return startService(ctx, "systemd", exec.Command(found.manager, "--user", "--unit=sandbox.target"), managerAnswers)
}

// listenForOutput does the work of systemd-journald.socket. Left alone, journald asks for credentials
// only after it has accepted a connection, and lines that are written in between belong to no unit.
func listenForOutput() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(outputSocket), 0o755); err != nil {
		return nil, err
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(
		syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_PASSCRED, 1),
		syscall.Bind(fd, &syscall.SockaddrUnix{Name: outputSocket}),
		os.Chmod(outputSocket, 0o666),
		syscall.Listen(fd, outputBacklog),
	); err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	return os.NewFile(uintptr(fd), outputSocket), nil
}

func writeSettings(found programs) error {
	const units = managerHome + "/.config/systemd/user/"
	for path, text := range map[string]string{
		units + "sandbox.target": "[Unit]\nWants=dbus.service\n",
		units + "dbus.socket":    "[Socket]\nListenStream=%t/bus\n",
		units + "dbus.service": "[Unit]\nRequires=dbus.socket\nStartLimitIntervalSec=0\n[Service]\nExecStart=" + strconv.Quote(found.bus) +
			" --session --address=systemd: --nofork --nopidfile --systemd-activation\n",
		// journald keeps to /run, and leaves the kernel's log and the console alone.
		"/run/systemd/journald.conf.d/zz-sandbox.conf": "[Journal]\nStorage=volatile\nRuntimeMaxUse=128M\nRateLimitBurst=0\n" +
			"ReadKMsg=no\nAudit=no\nForwardToWall=no\nForwardToKMsg=no\nForwardToConsole=no\nForwardToSyslog=no\n",
	} {
		if err := writeFile(path, text); err != nil {
			return err
		}
	}
	// A user manager runs only where /run/systemd/system says that systemd booted.
	for _, dir := range []string{"/run/systemd/system", runtimeDir + "/systemd/user"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	return os.Chmod(runtimeDir, 0o700)
}

func startService(ctx context.Context, name string, service *exec.Cmd, ready func(context.Context) bool) error {
	log, err := os.Create(filepath.Join(managerHome, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	service.Dir, service.Stdout, service.Stderr = "/", log, log
	service.Env = []string{
		"HOME=" + managerHome, "PATH=" + os.Getenv("PATH"), "XDG_RUNTIME_DIR=" + runtimeDir,
		// A desktop's generators have no business here, and slow each daemon-reload.
		"SYSTEMD_GENERATOR_PATH=" + managerHome + "/none", "SYSTEMD_ENVIRONMENT_GENERATOR_PATH=" + managerHome + "/none",
	}
	if err := service.Start(); err != nil {
		return err
	}
	for !ready(ctx) {
		exited, _ := syscall.Wait4(service.Process.Pid, nil, syscall.WNOHANG, nil)
		if exited > 0 || ctx.Err() != nil {
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s did not come up; its output: %q", name, output)
		}
		time.Sleep(pollInterval)
	}
	return nil
}

func journaldListens(context.Context) bool {
	// It binds this socket after those that carry entries.
	_, err := os.Stat("/run/systemd/journal/io.systemd.journal")
	return err == nil
}

func managerAnswers(ctx context.Context) bool {
	bus, err := dbus.Connect(busAddress, dbus.WithContext(ctx))
	if err != nil {
		return false
	}
	defer bus.Close()
	var owned bool
	err = bus.BusObject().CallWithContext(ctx, "org.freedesktop.DBus.NameHasOwner", 0, "org.freedesktop.systemd1").Store(&owned)
	return err == nil && owned
}
