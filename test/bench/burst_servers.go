//go:build bench

package bench

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

// A burstServer serves the workload on 1 to 16 workers.
type burstServer struct {
	name string
	// command starts a peer in the app's directory, with PORT for its port. It is empty for scalws.
	command string
	standby int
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
)

var (
	scalwsDemand  = burstServer{name: "scalws-demand"}
	scalwsStandby = burstServer{name: "scalws-standby", standby: 15}
	passenger     = burstServer{name: "passenger", command: passengerCommand}
	uwsgiBusyness = burstServer{name: "uwsgi-busyness", command: uwsgiCommand + " --lazy-apps"}
	uwsgiPrefork  = burstServer{name: "uwsgi-prefork", command: uwsgiCommand}

	burstServers = []burstServer{scalwsDemand, scalwsStandby, passenger, uwsgiBusyness, uwsgiPrefork}
)

func burstNeeds() error {
	var plugin error
	if exec.Command("uwsgi", "--need-plugin", "python3", "--version").Run() != nil {
		plugin = errors.New("uWSGI with Python is missing: install the packages uwsgi-core and uwsgi-plugin-python3")
	}
	return errors.Join(workloadNeeds(), plugin, testbed.Program("passenger", "passenger"))
}

// startBurstServers returns a load for each, but for its trace and start, once all are warm.
func startBurstServers(t *testing.T, b *testbed.Bed) (loads []load) {
	config := "tenants:\n"
	for i, c := range burstServers {
		l := load{address: fmt.Sprint("127.0.0.1:", 8080+i), appFile: installWorkload(b, c.name)}
		loads = append(loads, l)
		if c.command != "" {
			c.startPeer(t, b, l)
			continue
		}
		config += fmt.Sprintf(`  %s:
    apps:
      sleeper:
        listen: %s
        runtime: {type: python, directory: %q, app: "app:application", process_pool: true}
        workers: {min: 1, max: 16, standby: %d, autoscale: auto, scaling: {type: demand}}
`, c.name, l.address, filepath.Dir(l.appFile), c.standby)
	}
	b.Serve(config)
	for i, c := range burstServers {
		b.WaitFor(c.name+" answers", func() bool { return post(t.Context(), b.Client(), loads[i].address) })
	}
	for _, c := range burstServers {
		if id := c.name + "/sleeper"; c.command == "" {
			b.WaitFor(id+" has one worker, and its standbys are frozen", func() bool {
				app := b.App(id)
				return app.Ready == 1 && len(app.Slots) == 1+c.standby && frozenSlots(b, id) == c.standby
			})
		}
	}
	return loads
}

// frozenSlots asks systemd, and not the agent.
func frozenSlots(b *testbed.Bed, id string) int {
	slots := b.App(id).Slots
	if len(slots) == 0 {
		return 0
	}
	args := []string{"show", "--value", "--property", "FreezerState"}
	for _, slot := range slots {
		args = append(args, slot.Unit)
	}
	return len(slices.DeleteFunc(strings.Fields(b.Systemctl(args...)), func(state string) bool { return state != "frozen" }))
}

func (c burstServer) startPeer(t *testing.T, b *testbed.Bed, l load) {
	_, port, err := net.SplitHostPort(l.address)
	b.Must(err)
	log, err := os.Create(b.Path(c.name + ".log"))
	b.Must(err)
	defer log.Close()
	words := strings.Fields(strings.ReplaceAll(c.command, "PORT", port))
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = filepath.Dir(l.appFile), log, log, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	b.Must(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it ends by the signal
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of %s's log:\n%s", c.name, text[max(len(text)-1000, 0):])
		}
	})
}
