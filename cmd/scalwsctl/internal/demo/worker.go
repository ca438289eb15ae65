package demo

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// WorkerCommand is the hidden command under which scalwsctl calls Serve.
const WorkerCommand = "demo-worker"

const serviceTime = 100 * time.Millisecond

// Serve is the sample app. It needs no graceful stop, since a slot is drained
// before it is stopped.
func Serve(socket string) error {
	if socket == "" {
		return errors.New("$PORT is not set; this command is for 'scalwsctl demo' to run")
	}
	// A worker that was killed leaves its socket behind.
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(socket); err != nil {
			return err
		}
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := &http.Server{ReadHeaderTimeout: requestTimeout, Handler: &worker{}}
	return server.Serve(listener)
}

// A worker serves one request at a time, as a synchronous app does while it waits for its database.
type worker struct{ busy sync.Mutex }

func (s *worker) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	s.busy.Lock()
	defer s.busy.Unlock()
	time.Sleep(serviceTime)
	_, _ = fmt.Fprintf(w, "Hello from slot %s\n", os.Getenv("SCALWS_SLOT"))
}
