package e2e

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestRuntimesAndSockets(t *testing.T) {
	for _, c := range []struct{ runtime, socket, command string }{
		{"node", "unix", "node server.js"},
		{"node", "tcp", "[node, server.js]"},
		{"exec", "unix", "[./start, $PORT]"},
		{"exec", "tcp", "./start $PORT"},
	} {
		t.Run(c.runtime+"-"+c.socket, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				b.Must(os.Chmod(b.WriteFile("app/start", "#!/bin/sh\nLISTEN_PORT=$1 exec node server.js\n"), 0o755))
				b.Serve(shopConfig(`{type: `+c.runtime+`, socket: `+c.socket+`, directory: "{{app}}", command: `+c.command+`}`, `{min: 2}`))
				app := b.WaitReady(shop, 2)

				held := b.HoldEach(shopAddress, 2)
				for _, slot := range app.Slots {
					_, number, _ := strings.Cut(strings.TrimSuffix(slot.Unit, ".service"), "@")
					if h := held[number]; h == nil || h.PID != slot.PID || b.Property(slot.Unit, "MainPID") != strconv.Itoa(slot.PID) {
						t.Fatalf("status has %+v, but slot %s answers as %+v", slot, number, h)
					}
					if slice := b.Property(slot.Unit, "Slice"); slice != "scalws-acme.slice" {
						t.Errorf("%s is in %s, want the tenant's slice", slot.Unit, slice)
					}
					b.Must(held[number].Finish())
				}
				echo := b.Get(shopAddress, "/echo")
				if _, err := strconv.Atoi(echo.Env["PORT"]); (err == nil) != (c.socket == "tcp") {
					t.Errorf("PORT = %q with socket: %s", echo.Env["PORT"], c.socket)
				}
				if echo.Cwd != b.AppDir || echo.Env["SCALWS_APP"] != shop {
					t.Errorf("the worker of %q runs in %s, want %s in %s", echo.Env["SCALWS_APP"], echo.Cwd, shop, b.AppDir)
				}
			})
		})
	}
}

func TestEnvReachesTheWorkerAsTyped(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		bare := map[string]string{"PORT_X": "010", "DEBUG": "true", "VERSION": "1.10", "MODE": "off", "BIG": "1e3", "lower_case": "Yes"}
		quoted := map[string]string{
			"QUOTES":     `"double" 'single' ` + "`back`",
			"SPECIFIERS": "100% %h %i %%",
			"DOLLARS":    "$HOME ${PORT} $$ $",
			"SLASHES":    `C:\new\table\`,
			"LINES":      "first\n[Service]\nExecStart=/bin/false\r\n\tlast\n",
			"SPACES":     "  a ; b # c  ",
			"UNICODE":    "żółć 日本 🙂",
			"EMPTY":      "",
		}
		var pairs []string
		for name, value := range bare {
			pairs = append(pairs, name+": "+value)
		}
		for name, value := range quoted {
			text, err := json.Marshal(value)
			b.Must(err)
			pairs = append(pairs, name+": "+string(text))
		}
		b.Serve(shopConfig(`{type: node, directory: "{{app}}", command: [node, server.js], env: {`+strings.Join(pairs, ", ")+`}}`, `{autoscale: off}`))
		if mode := b.WaitReady(shop, 1).Mode; mode != "off" {
			t.Errorf("mode = %q, want off", mode)
		}

		env := b.Get(shopAddress, "/echo").Env
		for _, typed := range []map[string]string{bare, quoted} {
			for name, want := range typed {
				if got, set := env[name]; !set || got != want {
					t.Errorf("%s = %q (set: %t), want %q", name, got, set, want)
				}
			}
		}
	})
}
