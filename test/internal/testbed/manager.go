package testbed

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/godbus/dbus/v5"

	"github.com/scalws/scalws/units"
)

// UnitDir is where the agent writes its unit files.
func (b *Bed) UnitDir() string {
	b.t.Helper()
	dir, err := units.UnitDir(!b.system)
	b.Must(err)
	return dir
}

func (b *Bed) runtimeDir() string {
	b.t.Helper()
	root, err := units.RuntimeRoot(!b.system)
	b.Must(err)
	return filepath.Join(root, "scalws")
}

// FilesNamed lists the agent's units, runtime files and state whose names match a glob.
func (b *Bed) FilesNamed(glob string) (paths []string) {
	b.t.Helper()
	for _, dir := range []string{b.UnitDir(), b.runtimeDir(), b.StateDir} {
		b.Must(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if path == filepath.Join(b.StateDir, "recordings") {
				return fs.SkipDir // they outlive their app
			}
			matched, err := filepath.Match(glob, filepath.Base(path))
			if matched {
				paths = append(paths, path)
			}
			return err
		}))
	}
	return paths
}

// CountDaemonReloads returns a function that counts those since it was last
// called. An agent must run, because systemd signals only while it has a subscriber.
func (b *Bed) CountDaemonReloads() func() int {
	b.t.Helper()
	connect := dbus.ConnectSessionBus
	if b.system {
		connect = dbus.ConnectSystemBus
	}
	bus, err := connect()
	b.Must(err)
	b.t.Cleanup(func() { _ = bus.Close() })
	b.Must(bus.AddMatchSignal(dbus.WithMatchMember("Reloading")))
	signals := make(chan *dbus.Signal, 256)
	bus.Signal(signals)
	return func() (n int) {
		b.t.Helper()
		// The answer follows every signal sent so far.
		b.Must(bus.Object("org.freedesktop.systemd1", "/").Call("org.freedesktop.DBus.Peer.Ping", 0).Err)
		for len(signals) > 0 {
			if body := (<-signals).Body; len(body) == 1 && body[0] == true {
				n++
			}
		}
		return n
	}
}

// Reboot kills the agent, leaves nothing of it but the state directory, and starts another.
func (b *Bed) Reboot(agent *Agent) *Agent {
	b.t.Helper()
	agent.Kill()
	b.Systemctl("stop", "scalws*.socket")
	b.Systemctl("stop", "scalws*")
	files, err := filepath.Glob(filepath.Join(b.UnitDir(), "scalws*"))
	b.Must(err)
	for _, path := range append(files, b.runtimeDir()) {
		b.Must(os.RemoveAll(path))
	}
	b.Systemctl("daemon-reload")
	return b.StartAgent()
}
