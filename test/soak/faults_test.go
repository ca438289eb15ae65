//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	app     = "acme/shop"
	address = "127.0.0.1:8080"
	proxy   = "scalws_proxy-acme-shop.service"
)

type soak struct {
	*testbed.Bed
	t       *testing.T
	random  *rand.Rand
	agent   *testbed.Agent
	release int
	deaths  []death
	counts  map[string]int
}

// A death is the span in which a process stopped answering.
type death struct {
	from, until time.Time
	pid         int
	proxy, hung bool
}

type fault struct {
	name    string
	inflict func(*soak)
}

var faults = []fault{
	{"scale", func(s *soak) { s.Ctl("scale", app, s.someTarget()) }},
	{"restart", func(s *soak) { s.Ctl("restart", app) }},
	{"reload", func(s *soak) { s.release++; s.WriteConfig(s.config()); s.Ctl("reload") }},
	{"bad config", func(s *soak) { s.reloadInVain("tenants: [") }},
	{"bad revision", func(s *soak) { s.reloadInVain(s.configWith("CRASH_AFTER_MS: 0")) }},
	{"kill worker", func(s *soak) { s.endWorker(false, s.signal(syscall.SIGKILL)) }},
	{"hang worker", func(s *soak) { s.endWorker(true, s.signal(syscall.SIGSTOP)) }},
	{"stop slot", func(s *soak) { s.endWorker(false, func(slot admin.Slot) { s.Systemctl("stop", slot.Unit) }) }},
	{"daemon-reload", func(s *soak) { s.Systemctl("daemon-reload") }},
	{"daemon-reexec", func(s *soak) { s.disturbManager("daemon-reexec") }},
	{"restart bus", func(s *soak) { s.disturbManager("restart", "dbus.service") }},
}

var faultsOfScalws = []fault{
	{"restart proxy", func(s *soak) { s.Systemctl("restart", proxy) }},
	{"kill proxy", (*soak).killProxy},
	{"kill agent in a deploy", func(s *soak) { s.killAgentDuring("restart", app) }},
	{"kill agent in a drain", func(s *soak) { s.Ctl("scale", app, "4"); s.killAgentDuring("scale", app, "2") }},
	{"restart proxy without agent", func(s *soak) { s.agent.Kill(); s.Systemctl("restart", proxy); s.agent = s.StartAgent() }},
}

func (s *soak) config() string { return s.configWith("KEEP_ALIVE_MS: 250") }

func (s *soak) configWith(env string) string {
	return fmt.Sprintf(`
server:
  optimizer: {interval: 1s}
tenants:
  acme:
    apps:
      shop:
        listen: %s
        response_timeout: 2s
        runtime: {type: node, directory: "{{app}}", command: [node, server.js], env: {RELEASE: %d, %s}}
        workers: {min: 2, max: 4, stop_timeout: 5s, on_reload: keep, max_requests: 3000}
`, address, s.release, env)
}

func (s *soak) someTarget() string { return strconv.Itoa(2 + s.random.IntN(3)) }

func (s *soak) reloadInVain(config string) {
	s.WriteConfig(config)
	if result := s.TryCtl("reload"); result.Code != 1 {
		s.t.Errorf("a bad reload gave %+v", result)
	}
	s.WriteConfig(s.config())
	s.Ctl("reload")
}

func (s *soak) signal(sig syscall.Signal) func(admin.Slot) {
	return func(slot admin.Slot) { s.Must(syscall.Kill(slot.PID, sig)) }
}

func (s *soak) endWorker(hung bool, end func(admin.Slot)) {
	slots := s.WaitApp(app, "has only ready slots", func(a admin.App) bool { return a.Ready == len(a.Slots) }).Slots
	slot, from := slots[s.random.IntN(len(slots))], time.Now()
	end(slot)
	s.WaitApp(app, "has replaced the worker", func(a admin.App) bool {
		return !slices.ContainsFunc(a.Slots, func(other admin.Slot) bool { return other.PID == slot.PID })
	})
	s.deaths = append(s.deaths, death{from: from, until: time.Now(), pid: slot.PID, hung: hung})
}

func (s *soak) proxyPID() int {
	pid, err := strconv.Atoi(s.Property(proxy, "MainPID"))
	s.Must(err)
	return pid
}

func (s *soak) killProxy() {
	pid := s.proxyPID()
	if pid == 0 {
		s.t.Fatal("the proxy is not running")
	}
	from := time.Now()
	s.Must(syscall.Kill(pid, syscall.SIGKILL))
	s.WaitFor("the proxy is gone", func() bool { return syscall.Kill(pid, 0) != nil })
	s.deaths = append(s.deaths, death{from: from, until: time.Now(), proxy: true})
	s.WaitFor("the proxy is back", func() bool { return s.Property(proxy, "ActiveState") == "active" })
}

func (s *soak) killAgentDuring(args ...string) {
	done := make(chan testbed.Result)
	go func() { done <- s.TryCtl(args...) }()
	// The delay is the fault's random moment, and nothing is waited for.
	<-time.After(time.Duration(s.random.IntN(300)) * time.Millisecond)
	s.agent.Kill()
	<-done
	s.agent = s.StartAgent()
}

// disturbManager ignores systemctl's verdict, since its own connection may be a casualty.
func (s *soak) disturbManager(args ...string) {
	s.Exec("systemctl", append([]string{"--user"}, args...)...)
	s.WaitFor("the manager answers", func() bool { return s.Exec("busctl", "--user", "status", "org.freedesktop.systemd1").Code == 0 })
}
