package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// keptRuns is how many runs of a job scalwsd can be away for, and still audit them all.
const keptRuns = 200

// noteRun adds a line of the time in microseconds, systemd's result, whether a signal ended the job, and its status or signal.
// systemd keeps only the latest run, and the next may begin before scalwsd has looked.
func noteRun(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	status, err := strconv.Atoi(os.Getenv("EXIT_STATUS"))
	signalled := err != nil && os.Getenv("EXIT_CODE") != ""
	if signalled {
		status = int(unix.SignalNum("SIG" + os.Getenv("EXIT_STATUS")))
	}
	lines := slices.Collect(strings.Lines(string(text)))
	lines = append(lines, fmt.Sprintln(time.Now().UnixMicro(), os.Getenv("SERVICE_RESULT"), signalled, status))
	return os.WriteFile(path, []byte(strings.Join(lines[max(len(lines)-keptRuns, 0):], "")), 0o600)
}
