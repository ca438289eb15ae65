package units

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func TestLinesWrittenWhileJournaldAcceptsKeepTheirSender(t *testing.T) {
	const streams, lines = 600, 100
	onSystemd(t, func(h *host) {
		for range streams {
			conn, err := net.Dial("unix", "/run/systemd/journal/stdout")
			must(t, err)
			// The header is an identifier, a unit, a priority and four flags.
			for line := range strings.Lines("eager\n\n6\n0\n0\n0\n0\n" + strings.Repeat("x\n", lines)) {
				_, err = conn.Write([]byte(line))
				must(t, err)
			}
			must(t, conn.Close())
		}
		count := func(matches ...string) int {
			out, err := exec.CommandContext(h.ctx, "journalctl", append([]string{"--quiet", "--output=cat", "SYSLOG_IDENTIFIER=eager"}, matches...)...).Output()
			must(t, err)
			return strings.Count(string(out), "\n")
		}
		h.await("every line", func() bool { return count() == streams*lines })
		if n := count("_PID=" + strconv.Itoa(os.Getpid())); n != streams*lines {
			t.Errorf("%d of %d lines have their sender", n, streams*lines)
		}
	})
}
