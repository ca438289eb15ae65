//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
	"github.com/scalws/scalws/units"
)

const (
	mirrorWorker = `require("http").createServer((req, res) => req.pipe(res)).listen(process.env.PORT)`
	mirrorApp    = `tenants:
  acme:
    apps:
      mirror:
        listen: 127.0.0.1:8080
        runtime: {type: node, directory: "{{dir}}", command: [node, mirror.js]}
        workers: {min: 1, max: 1}
`
)

func TestProxyMemory(t *testing.T) {
	t.Run("1 GB each way", func(t *testing.T) { testbed.Run(t, func(b *testbed.Bed) { measureProxyMemory(t, b) }) })
}

func measureProxyMemory(t *testing.T, b *testbed.Bed) {
	b.WriteFile("mirror.js", mirrorWorker)
	b.Serve(mirrorApp)
	b.WaitReady("acme/mirror", 1)
	pid := mainPIDs(b, units.ProxyService("acme", "mirror"))[0]
	zeros, err := os.Open("/dev/zero")
	b.Must(err)
	defer zeros.Close()
	// mirror returns the proxy's peak so far.
	mirror := func(size int64) float64 {
		res, err := (&http.Client{Timeout: time.Minute}).Post("http://127.0.0.1:8080/", "application/octet-stream", io.LimitReader(zeros, size))
		b.Must(err)
		defer res.Body.Close()
		if n, err := io.Copy(io.Discard, res.Body); n != size || err != nil {
			b.Must(fmt.Errorf("%d of %d bytes came back (%w)", n, size, err))
		}
		return procMB(b, pid, "status", "VmHWM")
	}
	idle := residentMB(b, pid)
	goal(t, idle < 15, "idle: %.1f MB resident, %.1f MB of it anonymous (goal: under 15 MB)", idle, procMB(b, pid, "status", "RssAnon"))
	small, large := mirror(10e6), mirror(1e9)
	goal(t, large < small+2, "a peak of %.1f MB after 10 MB each way, and %.1f MB after 1 GB (goal: within 2 MB)", small, large)
}
