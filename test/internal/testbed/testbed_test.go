package testbed

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	// These tests run no binary, so none need be built.
	os.Setenv(binVariable, os.DevNull)
	Main(m)
}

const verdictVariable = "SCALWS_TEST_VERDICT"

// TestInner ends as it is told. Unprompted, it tries the bed's view of systemd.
func TestInner(t *testing.T) {
	Run(t, func(b *Bed) {
		switch os.Getenv(verdictVariable) {
		case "FAIL":
			t.Fatal("told to")
		case "SKIP":
			t.Skip("told to")
		case "exit":
			os.Exit(0)
		}
		b.Output("systemd-run", b.scope(), "--unit=hello", "-p", "SyslogIdentifier=hello", "sh", "-c", "echo hi; exec sleep 600")
		b.WaitFor("the journal has the line", func() bool {
			entries := b.Journal("-t", "hello")
			return len(entries) == 1 && entries[0]["MESSAGE"] == "hi"
		})
		if units := b.ActiveUnits("hel*"); len(units) != 1 || b.Property(units[0], "SubState") != "running" {
			t.Errorf("active units = %q, want hello.service, running", units)
		}
		if entries := b.Journal("-u", "absent*"); len(entries) > 0 {
			t.Errorf("entries of no unit: %v", entries)
		}
		t.Log("told to")
	})
}

func TestVerdictsComeOutOfTheSandbox(t *testing.T) {
	Need(t, sandboxNeeds())
	for told, want := range map[string]string{"PASS": "PASS", "FAIL": "FAIL", "SKIP": "SKIP", "exit": "FAIL"} {
		cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run=^TestInner$")
		cmd.Env = append(os.Environ(), verdictVariable+"="+told, "GORACE=atexit_sleep_ms=0")
		out, _ := cmd.CombinedOutput()
		if !strings.Contains(string(out), "\n--- "+want+": TestInner") || told == want && !strings.Contains(string(out), "told to") {
			t.Errorf("told %s, want %s and the inner log; got:\n%s", told, want, out)
		}
	}
}
