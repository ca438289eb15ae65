package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A Queue is a directory of jobs for test/apps/queue, which finds it through $QUEUE.
type Queue struct {
	Dir string
	bed *Bed
}

// NewQueue makes an empty one at {{dir}}/queue, which any user may change.
func (b *Bed) NewQueue() *Queue {
	b.t.Helper()
	q := &Queue{Dir: b.Path("queue"), bed: b}
	for _, dir := range []string{"", "waiting", "running"} {
		b.Must(os.MkdirAll(filepath.Join(q.Dir, dir), 0o777))
		b.Must(os.Chmod(filepath.Join(q.Dir, dir), 0o777))
	}
	return q
}

// Add puts a job in the queue, in one step.
func (q *Queue) Add(name, text string) {
	q.bed.t.Helper()
	q.bed.Must(os.Rename(q.bed.WriteFile(filepath.Join(q.Dir, name+".job"), text), filepath.Join(q.Dir, "waiting", name)))
}

// Log returns the lines of begun, done or terms.
func (q *Queue) Log(name string) []string { return q.bed.Lines(filepath.Join(q.Dir, name)) }

// Lines returns those of a file, and none if it is missing.
func (b *Bed) Lines(name string) []string {
	text, _ := os.ReadFile(b.Path(name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// Release installs the sample app with its worker as releases/NAME, and points "current" at it.
// Each file is given as a name and a text.
func (b *Bed) Release(name string, files ...string) (dir string) {
	b.t.Helper()
	dir = b.InstallApp("node", "releases/"+name)
	b.InstallApp("queue", "releases/"+name)
	b.Must(os.Chmod(dir+"/count", 0o755))
	b.WriteFile(dir+"/release", name)
	for i := 0; i < len(files); i += 2 {
		b.WriteFile(filepath.Join(dir, files[i]), files[i+1])
	}
	b.Must(os.Symlink(dir, b.Path("next")))
	b.Must(os.Rename(b.Path("next"), b.Path("current")))
	return dir
}

// StartRedis runs a new server on the bed's loopback.
func (b *Bed) StartRedis() {
	b.t.Helper()
	server := exec.CommandContext(b.t.Context(), "redis-server", "--bind", "127.0.0.1", "--save", "")
	server.Dir = b.Dir
	b.Must(server.Start())
	b.t.Cleanup(func() { _ = server.Wait() }) // it is killed
	b.WaitFor("Redis answers", func() bool { return b.Exec("redis-cli", "ping").Stdout == "PONG\n" })
}
