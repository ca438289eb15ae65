//go:build bench

package bench

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/test/internal/testbed"
)

// TestPHPBurst sends 24 requests of half a second at once to a quiet pool of up to 8 children.
func TestPHPBurst(t *testing.T) {
	_, err := config.FindFPM("/", "", nil)
	testbed.Need(t, err, testbed.Program("nginx", "nginx"))
	runs := repeat(t, func(t *testing.T, b *testbed.Bed) (seconds [2]float64) {
		b.WriteFile("www/index.php", "<?php usleep(500000);")
		b.Serve(fmt.Sprintf(`tenants: {acme: {apps: {shop: {listen: %q, runtime: {type: php-fpm, directory: "{{dir}}/www"}}}}}`, workloadAddress))
		b.WaitReady(workloadID, 1)
		defer b.ServePHPWithNginx(b.Path("www"), "")()
		for i, address := range []string{workloadAddress, testbed.NginxAddress} {
			var all sync.WaitGroup
			began := time.Now()
			for range 24 {
				all.Go(func() {
					if !post(t.Context(), b.Client(), address) {
						t.Errorf("a request to %s failed", address)
					}
				})
			}
			all.Wait()
			seconds[i] = time.Since(began).Seconds()
		}
		return seconds
	})
	if len(runs) > 0 {
		ours, theirs := medianOf(runs, func(s [2]float64) float64 { return s[0] }), medianOf(runs, func(s [2]float64) float64 { return s[1] })
		goal(t, ours <= 1.1*theirs, "the burst takes %.2f s (goal: at most 1.1 times nginx's %.2f s)", ours, theirs)
	}
}
