// Package e2e tests the built binaries on a real systemd, with real workers.
package e2e

import (
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// Most tests have this one app.
const (
	shop        = "acme/shop"
	shopAddress = "127.0.0.1:8080"
	shopSlots   = "scalws-acme-shop-*@*.service"

	nodeRuntime = `{type: node, directory: "{{app}}", command: [node, server.js]}`
)

// shopConfig takes the app's runtime and workers as YAML mappings in braces.
func shopConfig(runtime, workers string) string {
	return `
server:
  optimizer: {interval: 1s}
tenants:
  acme:
    apps:
      shop:
        listen: ` + shopAddress + `
        runtime: ` + runtime + `
        workers: ` + workers + "\n"
}
