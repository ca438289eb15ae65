package sandbox

import (
	"context"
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

	journald := exec.Command(found.journald)
	// Its own network namespace keeps it from the kernel's audit socket.
	journald.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := startService(ctx, journald, journaldListens); err != nil {
		return err
	}
	return startService(ctx, exec.Command(found.manager, "--user", "--unit=sandbox.target"), managerAnswers)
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

func startService(ctx context.Context, service *exec.Cmd, ready func(context.Context) bool) error {
	name := filepath.Base(service.Path)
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
