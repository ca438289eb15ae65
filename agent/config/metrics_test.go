package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMetricsAddress(t *testing.T) {
	const shop = "tenants: {acme: {apps: {shop: {listen: '127.0.0.1:8080', runtime: {type: exec, directory: /, command: [sleep, infinity]}}}}}\n"
	for server, fault := range map[string]string{
		`{metrics: {listen: ":9751"}}`:                                    "",
		`{metrics: {listen: "10.0.0.5:9750"}}`:                            "",
		`{metrics: {listen: ":9750"}}`:                                    "clashes with the admin API",
		`{metrics: {listen: ":9000"}, admin: {listen: "127.0.0.1:9000"}}`: "clashes with the admin API",
		`{metrics: {listen: "0.0.0.0:8080"}}`:                             "clashes with server.metrics.listen",
		`{metrics: {listen: 9751}}`:                                       "only a port",
	} {
		path := filepath.Join(t.TempDir(), "scalws.yaml")
		if err := os.WriteFile(path, []byte(shop+"server: "+server), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
			t.Errorf("%s: got %v, want %q", server, err, fault)
		}
	}
}
