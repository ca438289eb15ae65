//go:build bench

package bench

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/scalws/scalws/test/internal/testbed"
)

const (
	workloadID      = "acme/sleeper"
	workloadAddress = "127.0.0.1:8080"
)

// A setup is a way to scale the workload.
type setup struct {
	name     string
	interval time.Duration
	// scaling is the YAML of workers.scaling.
	scaling string
}

var (
	threshold         = setup{"threshold", 10 * time.Second, "{type: threshold}"}
	targetTracking    = setup{"target-tracking", time.Second, "{type: target-tracking}"}
	targetTracking10s = setup{"target-tracking-10s", 10 * time.Second, "{type: target-tracking}"}
	demand            = setup{"demand", 10 * time.Second, "{type: demand}"}
)

func workloadNeeds() error { return testbed.Program("gunicorn", "gunicorn") }

// installWorkload gives a server its own test/apps/sleeper, so that its copies
// can be told from those of other servers, and returns the path of its app.py.
func installWorkload(b *testbed.Bed, dir string) string {
	file, err := filepath.EvalSymlinks(filepath.Join(b.InstallApp("sleeper", dir), "app.py"))
	b.Must(err)
	return file
}

// config runs the installed workload under scalws.
func (s setup) config() string {
	return fmt.Sprintf(`server: {optimizer: {interval: %s}}
tenants:
  acme:
    apps:
      sleeper:
        listen: %s
        runtime: {type: python, directory: "{{dir}}/sleeper", app: "app:application", process_pool: true}
        workers: {min: 1, max: 16, autoscale: auto, scaling: %s}
`, s.interval, workloadAddress, s.scaling)
}
