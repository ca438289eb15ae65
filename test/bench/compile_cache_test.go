//go:build bench

package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

const compileCacheConfig = `
x-next: &next {type: node, directory: %q, command: [%q, server.js], socket: tcp}
tenants:
  acme:
    apps:
      cached: {listen: "127.0.0.1:8080", runtime: *next, workers: {min: 0, idle_timeout: 200ms}}
      plain: {listen: "127.0.0.1:8081", runtime: {<<: *next, env: {NODE_DISABLE_COMPILE_CACHE: "1"}}, workers: {min: 0, idle_timeout: 200ms}}
`

// TestCompileCache wakes the same Next.js site with the cache and without, in turns.
func TestCompileCache(t *testing.T) {
	site, _ := filepath.Abs("../npm/next/.next/standalone/next")
	node, _ := exec.LookPath("node")
	if _, err := os.Stat(site); err != nil || exec.Command(node, "-e", `require("module").getCompileCacheDir()`).Run() != nil {
		testbed.Need(t, errors.New("this needs Node.js 22.8 or later on PATH, and `make npm-apps`"))
	}
	runAlone(t, "next", func(t *testing.T, b *testbed.Bed) string {
		b.Serve(fmt.Sprintf(compileCacheConfig, site, node))
		wake := func(address string) float64 {
			b.WaitFor("both apps sleep", func() bool {
				return len(b.ActiveUnits("scalws*.service")) == 0 && len(b.ActiveUnits("scalws*.socket")) == 2
			})
			began := time.Now()
			if !post(t.Context(), b.Client(), address) {
				t.Fatalf("the request that was to wake %s failed", address)
			}
			return time.Since(began).Seconds() * 1000
		}
		var cached, plain []float64
		for range 11 {
			cached, plain = append(cached, wake("127.0.0.1:8080")), append(plain, wake("127.0.0.1:8081"))
		}
		saved := 100 * (1 - median(cached)/median(plain))
		goal(t, saved > 10, "the cache saves %.0f %% of a wake (goal: over 10)", saved)
		return fmt.Sprintf("a wake: median %.0f ms with the cache, and %.0f ms without", median(cached), median(plain))
	})
}
