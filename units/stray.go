package units

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

// strayLimit bounds how many of an app's latest lines StrayLog searches.
const strayLimit = 1000

// StrayLog is LastLog for the lines of an app's slots that journald gave to no
// slot. It looks a user unit up by its process, and so misses one that exits at
// once. The system manager names the unit itself, and has no such lines.
func StrayLog(ctx context.Context, appID string, since time.Time, lines int) ([]string, error) {
	out, err := exec.CommandContext(ctx, "journalctl", "--quiet", "--no-pager", "--all", "--reverse", "--output=json",
		"--output-fields=MESSAGE,_SYSTEMD_UNIT,_SYSTEMD_USER_UNIT", "--lines="+strconv.Itoa(strayLimit),
		fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000),
		"_UID="+strconv.Itoa(os.Getuid()), "SYSLOG_IDENTIFIER="+appID).Output()
	if err != nil {
		return nil, wrap("read the log of", appID, err)
	}
	messages, err := parseMessages(bytes.Join(slices.DeleteFunc(slices.Collect(bytes.Lines(out)), namesOurUnit), nil))
	messages = messages[:min(len(messages), max(lines, 0))]
	slices.Reverse(messages)
	return messages, wrap("read the log of", appID, err)
}

func namesOurUnit(line []byte) bool {
	var entry struct {
		Unit     string `json:"_SYSTEMD_UNIT"`
		UserUnit string `json:"_SYSTEMD_USER_UNIT"`
	}
	return json.Unmarshal(line, &entry) == nil && (slotUnit.MatchString(entry.Unit) || slotUnit.MatchString(entry.UserUnit))
}
