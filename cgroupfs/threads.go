package cgroupfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runc/libcontainer/cgroups"
)

// ThreadWaits returns how long each of a group's threads, by its ID, has waited for a core.
// It is exact where cpu.pressure is not: that averages over the cores that a thread has run on.
func ThreadWaits(dir string) (map[int]time.Duration, error) {
	waits := map[int]time.Duration{}
	err := eachThread(dir, "schedstat", func(id int, text []byte) (err error) {
		fields := strings.Fields(string(text))
		if len(fields) < 2 {
			return fmt.Errorf("%q lacks the time spent waiting", text)
		}
		nanoseconds, err := strconv.ParseInt(fields[1], 10, 64)
		waits[id] = time.Duration(nanoseconds)
		return err
	})
	return waits, err
}

// RunnableThreads counts a group's threads that are on a core, or waiting for one.
func RunnableThreads(dir string) (n int, err error) {
	err = eachThread(dir, "stat", func(_ int, text []byte) error {
		// The state follows the name, which is in brackets and may hold any character.
		if bytes.HasPrefix(text[bytes.LastIndexByte(text, ')')+1:], []byte(" R")) {
			n++
		}
		return nil
	})
	return n, err
}

// eachThread reads a file in /proc for each of a group's threads.
func eachThread(dir, file string, use func(id int, text []byte) error) error {
	ids, err := cgroups.ReadFile(dir, "cgroup.threads")
	if err != nil {
		return diagnose(dir, "threads", err)
	}
	for word := range strings.FieldsSeq(ids) {
		id, err := strconv.Atoi(word)
		if err != nil {
			return fmt.Errorf("read threads of %s: %w", dir, err)
		}
		path := fmt.Sprintf("/proc/%d/task/%[1]d/%s", id, file)
		text, err := os.ReadFile(path)
		if errors.Is(err, syscall.ESRCH) || errors.Is(err, fs.ErrNotExist) && !exists("/proc", word) {
			continue // it has exited since
		} else if err != nil {
			return err
		}
		if err := use(id, text); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
