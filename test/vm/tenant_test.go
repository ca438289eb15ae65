//go:build vm

package vm

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

// The second tenant's app.
const (
	forum        = "beta/forum"
	forumAddress = "127.0.0.1:8090"
)

// An outcome is what became of something that a worker tried. See attempts.js.
type outcome struct{ Result, Error string }

func attempt(b *testbed.Bed, address, name, target string) (o outcome) {
	b.GetJSON("http://"+address+"/try/"+name+"?on="+url.QueryEscape(target), &o)
	return o
}

// expectAttempt has the shop's worker try something. wantError is empty for success.
func expectAttempt(t *testing.T, b *testbed.Bed, name, target, wantError string) string {
	t.Helper()
	o := attempt(b, shopAddress, name, target)
	if o.Error != wantError {
		t.Errorf("a worker's %s of %s gave the error %q, want %q", name, target, o.Error, wantError)
	}
	return o.Result
}

func runAs(b *testbed.Bed, user string, command ...string) testbed.Result {
	return b.Exec("setpriv", append([]string{"--reuid", user, "--regid", user, "--init-groups", "env", "HOME=/nonexistent"}, command...)...)
}

func expectRefusal(t *testing.T, what string, result testbed.Result, want string) {
	t.Helper()
	if result.Code == 0 || !strings.Contains(result.Stderr, want) {
		t.Errorf("%s = %+v, want a refusal with %q", what, result, want)
	}
}

func fileText(b *testbed.Bed, path string) string {
	text, err := os.ReadFile(path)
	b.Must(err)
	return strings.TrimSpace(string(text))
}
