//go:build bench

package bench

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

// A peer is another server of WSGI apps.
type peer struct {
	name string
	// command runs in the app's directory, with PORT for its port.
	command string
	// The peer's workers are the processes with mark in their command line, less its masters.
	mark    string
	masters int
	// initial is how many workers it begins with.
	initial int
}

const (
	uwsgiCommand = "uwsgi --master --die-on-term --disable-logging --plugins python3,cheaper_busyness" +
		" --http-socket 127.0.0.1:PORT --listen 4096 --wsgi-file app.py" +
		" --workers 16 --cheaper 1 --cheaper-algo busyness --cheaper-step 4 --cheaper-overload 1" +
		" --cheaper-busyness-min 40 --cheaper-busyness-max 70 --cheaper-busyness-multiplier 3" +
		" --cheaper-busyness-backlog-alert 4 --cheaper-busyness-backlog-step 4"
	passengerCommand = "passenger start --engine builtin --address 127.0.0.1 --port PORT" +
		" --app-type wsgi --startup-file app.py --python /usr/bin/python3" +
		" --min-instances 1 --max-pool-size 16 --pool-idle-time 10 --max-request-queue-size 0" +
		// These keep it off the network.
		" --no-install-runtime --no-compile-runtime --disable-anonymous-telemetry --disable-security-update-check"
	gunicornCommand = "gunicorn --preload --workers 16 --bind 127.0.0.1:PORT app:application"
)

var (
	passenger     = peer{name: "passenger", command: passengerCommand, mark: "wsgi-loader.py", initial: 1}
	uwsgiBusyness = peer{name: "uwsgi-busyness", command: uwsgiCommand + " --lazy-apps", mark: "uwsgi", masters: 1, initial: 1}
	uwsgiPrefork  = peer{name: "uwsgi-prefork", command: uwsgiCommand, mark: "uwsgi", masters: 1, initial: 1}
	staticPreload = peer{name: "static-preload", command: gunicornCommand, mark: "gunicorn", masters: 1, initial: maxWorkers}
)

func (p peer) String() string { return p.name }

func (p peer) needs() error {
	program, _, _ := strings.Cut(p.command, " ")
	if program != "uwsgi" {
		return testbed.Program(program, program)
	}
	if exec.Command("uwsgi", "--need-plugin", "python3", "--version").Run() != nil {
		return errors.New("uWSGI with Python is missing: install the packages uwsgi-core and uwsgi-plugin-python3")
	}
	return nil
}

func (p peer) start(t *testing.T, b *testbed.Bed, w workload) meter {
	_, port, err := net.SplitHostPort(workloadAddress)
	b.Must(err)
	log, err := os.Create(b.Path(p.name + ".log"))
	b.Must(err)
	defer log.Close()
	words := strings.Fields(strings.ReplaceAll(p.command, "PORT", port))
	// Its children end with the bed, which is quicker than asking it to stop them.
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = w.install(b), log, log, os.Environ()
	for name, value := range w.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	m := newMeter(p.countWorkers)
	b.Must(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it ends by being killed
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of %s's log:\n%s", p.name, text[max(len(text)-1000, 0):])
		}
	})
	b.WaitFor(p.name+" has its first workers", func() bool { return m.workers() >= float64(p.initial) })
	awaitAnswer(t, b, workloadAddress)
	return m
}

func (p peer) countWorkers(pids []int) (n int) {
	for _, pid := range pids {
		if strings.Contains(procText(pid, "cmdline"), p.mark) {
			n++
		}
	}
	return max(n-p.masters, 0)
}
