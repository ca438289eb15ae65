package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

// npmApp returns a directory in test/npm. The apps run in place, since their modules are too many to copy.
func npmApp(t *testing.T, name string) string {
	t.Helper()
	dir, err := filepath.Abs(filepath.Join("../npm", name))
	if err != nil {
		t.Fatal(err)
	}
	// `go test` notes what is read here, so a change to the app voids a cached result.
	for _, path := range []string{"../npm/node_modules", dir} {
		if _, err := os.ReadDir(path); err != nil {
			testbed.Need(t, fmt.Errorf("%w: install the package npm, and run `make npm-apps`", err))
		}
	}
	return dir
}

// nodeGet returns the body of a 200 from the app, asked for from a loopback address.
func nodeGet(b *testbed.Bed, from, path string) []byte {
	client := b.Client()
	client.Transport.(*http.Transport).DialContext = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext
	response, err := client.Get("http://" + shopAddress + path)
	b.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	b.Must(err)
	if response.StatusCode != http.StatusOK {
		b.Must(fmt.Errorf("GET %s: %s: %.200q", path, response.Status, body))
	}
	return body
}

func TestExpress(t *testing.T) {
	dir := npmApp(t, "express")
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(testbed.AppsConfig(b.Recipe("runtimes.md", "Express", "/srv/shop", dir)))
		b.WaitReady(shop, 1)

		var seen struct{ IP, Protocol, Listening string }
		b.Must(json.Unmarshal(nodeGet(b, "127.0.0.7", "/"), &seen))
		if seen.IP != "127.0.0.7" || seen.Protocol != "http" {
			t.Errorf("Express sees %+v, want 127.0.0.7 over http", seen)
		}
		if info, err := os.Stat(seen.Listening); err != nil || info.Mode().Type() != fs.ModeSocket {
			t.Errorf("Express listens on %q, want a Unix socket: %v", seen.Listening, err)
		}
	})
}

func TestNextJS(t *testing.T) {
	dir := npmApp(t, "next/.next/standalone/next")
	testbed.Need(t, testbed.Program("ss", "iproute2"))
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(testbed.AppsConfig(b.Recipe("runtimes.md", "Next.js", "/srv/site/.next/standalone", dir)))
		pid := b.WaitReady("acme/site", 1).Slots[0].PID

		page := string(nodeGet(b, "127.0.0.1", "/"))
		script := regexp.MustCompile(`/_next/static/[^"]+\.js`).FindString(page)
		if !strings.Contains(page, "<h1>Rendered for acme/site</h1>") || script == "" {
			t.Fatalf("the page lacks its heading or its scripts:\n%s", page)
		}
		nodeGet(b, "127.0.0.1", script)

		var bound []string
		for line := range strings.Lines(b.Output("ss", "--listening", "--tcp", "--numeric", "--processes")) {
			if strings.Contains(line, fmt.Sprintf("pid=%d,", pid)) {
				bound = append(bound, strings.Fields(line)[3])
			}
		}
		if len(bound) != 1 || !strings.HasPrefix(bound[0], "127.0.0.1:") {
			t.Errorf("the worker listens on %q, want one port on 127.0.0.1", bound)
		}
	})
}

func TestSocketIO(t *testing.T) {
	const chat = "acme/chat"
	for affinity, options := range map[string]string{"client-ip": `{}`, "cookie": `{"withCredentials": true}`} {
		t.Run(affinity, func(t *testing.T) {
			dir := npmApp(t, "socket.io")
			testbed.Run(t, func(b *testbed.Bed) {
				// A WebSocket holds a draining slot until stop_timeout.
				recipe := b.Recipe("runtimes.md", "socket.io", "/srv/chat", dir, "affinity: client-ip", "stop_timeout: 1s, affinity: "+affinity, "autoscale: auto", "autoscale: off")
				b.Serve(testbed.AppsConfig(recipe))
				b.WaitReady(chat, 3)

				// With this many, hashing leaves a worker out about once in 700,000 runs.
				const clients = 36
				nextConnection := startChatClients(t, b, dir, options, clients)
				slotOf, count := map[string]string{}, map[string]int{}
				for range clients {
					address, slot := nextConnection()
					slotOf[address] = slot
					count[slot]++
				}
				t.Logf("clients by slot: %v", count)
				if len(slotOf) != clients || len(count) != 3 {
					t.Fatalf("want %d clients on 3 workers, have %v", clients, slotOf)
				}

				b.WriteConfig(testbed.AppsConfig(strings.Replace(recipe, "min: 3, max: 6", "min: 2, max: 2", 1)))
				b.Ctl("reload")
				kept := map[string]bool{}
				for _, slot := range b.WaitReady(chat, 2).Slots {
					_, number, _ := strings.Cut(strings.TrimSuffix(slot.Unit, ".service"), "@")
					kept[number] = true
				}
				maps.DeleteFunc(slotOf, func(_, slot string) bool { return kept[slot] })
				if len(slotOf) == 0 {
					t.Fatalf("no client was on the drained slot; %v are kept", kept)
				}
				for len(slotOf) > 0 {
					address, slot := nextConnection()
					if slotOf[address] == "" || !kept[slot] {
						t.Fatalf("%s went to slot %s; want only %v to move, to %v", address, slot, slices.Sorted(maps.Keys(slotOf)), kept)
					}
					delete(slotOf, address)
				}
			})
		})
	}
}

// startChatClients connects n clients, each from its own address. next waits
// until one has connected or reconnected, and fails the test on any error of theirs.
func startChatClients(t *testing.T, b *testbed.Bed, dir, options string, n int) (next func() (address, slot string)) {
	args := []string{filepath.Join(dir, "client.js"), "http://" + shopAddress, options}
	for i := range n {
		args = append(args, fmt.Sprint("127.0.1.", i+1))
	}
	cmd := b.Command("node", args...)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	b.Must(err)
	b.Must(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	lines := bufio.NewScanner(stdout)
	return func() (address, slot string) {
		t.Helper()
		if !lines.Scan() {
			t.Fatal("the clients ended while a connection was still due")
		}
		if strings.Contains(lines.Text(), "error") {
			t.Fatal(lines.Text())
		}
		address, slot, _ = strings.Cut(lines.Text(), " ")
		return address, slot
	}
}

func TestCompileCacheLastsAsLongAsItsRevision(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(shopConfig(nodeRuntime, "{min: 1}"))
		b.WaitReady(shop, 1)
		cache := b.Get(shopAddress, "/echo").Env["NODE_COMPILE_CACHE"]
		b.Must(os.WriteFile(filepath.Join(cache, "compiled"), nil, 0o600))
		b.WriteConfig(shopConfig(strings.Replace(nodeRuntime, "{type", "{env: {NODE_COMPILE_CACHE: /mine}, type", 1), "{min: 1}"))
		b.Ctl("reload")
		if own := b.Get(shopAddress, "/echo").Env["NODE_COMPILE_CACHE"]; !filepath.IsAbs(cache) || own != "/mine" {
			t.Errorf("the cache was %q, and with the user's own is %q", cache, own)
		}
		b.WaitFor("the old revision's cache is gone", func() bool { _, err := os.Stat(cache); return os.IsNotExist(err) })
	})
}
