package testbed

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// nobody runs PostgreSQL, which refuses to run as root.
const nobody = 65534

func postgresDir() string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return ""
}

// Postgres is a need: the server, and Python's driver for it.
func Postgres() error {
	if postgresDir() == "" || exec.Command("/usr/bin/python3", "-c", "import psycopg2").Run() != nil {
		return errors.New("PostgreSQL or its driver is missing: install the packages postgresql and python3-psycopg2")
	}
	return nil
}

// StartPostgres runs a new server on the bed's loopback, which trusts the user postgres.
func (b *Bed) StartPostgres() {
	b.t.Helper()
	data := tempDir(b.t, "")
	b.Must(errors.Join(os.Chown(data, nobody, nobody), os.Chmod(data, 0o700)))
	asNobody := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(b.t.Context(), filepath.Join(postgresDir(), program), args...)
		cmd.Dir, cmd.SysProcAttr = data, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
	if output, err := asNobody("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=postgres", data).CombinedOutput(); err != nil {
		b.t.Fatalf("initdb: %v\n%s", err, output)
	}
	server := asNobody("postgres", "-D", data, "-k", data, "-F", "-h", "127.0.0.1")
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGQUIT) }
	b.Must(server.Start())
	b.t.Cleanup(func() { _ = server.Wait() }) // it ends by that signal
	b.WaitFor("PostgreSQL answers", func() bool { return asNobody("pg_isready", "-h", "127.0.0.1").Run() == nil })
}
