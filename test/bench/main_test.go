//go:build bench

package bench

import (
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
