package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

const (
	spoolInMemory = 16 << 10
	maxSpoolBytes = 1 << 30
	// maxSpoolsBytes keeps one app's uploads from filling the host's disk.
	maxSpoolsBytes = 4 << 30
	// /tmp may be memory, which would count against the proxy's limit.
	spoolDir = "/var/tmp"
)

var (
	errSpoolSize  = errors.New("the request's body is larger than 1 GiB")
	errSpoolsFull = errors.New("too many uploads are under way")
)

// A spool holds a whole request body. PHP must be told its length first, and a
// slow client should not occupy a PHP process.
type spool struct {
	head  []byte
	file  *os.File
	size  int64
	total *atomic.Int64
}

// fill returns the status to refuse the request with, or 0.
func (s *spool) fill(body *requestBody, declared int64, stall time.Duration) (int, error) {
	if declared > maxSpoolBytes {
		return http.StatusRequestEntityTooLarge, errSpoolSize
	}
	buffer := bodyBuffers{}.Get()
	defer bodyBuffers{}.Put(buffer)
	for {
		_ = body.client.SetReadDeadline(time.Now().Add(stall))
		n, readErr := body.source.Read(buffer)
		s.size += int64(n)
		switch total := s.total.Add(int64(n)); {
		case s.size > maxSpoolBytes:
			return http.StatusRequestEntityTooLarge, errSpoolSize
		case total > maxSpoolsBytes:
			return http.StatusServiceUnavailable, errSpoolsFull
		case isTimeout(readErr):
			return http.StatusRequestTimeout, readErr
		case readErr != nil && readErr != io.EOF:
			return http.StatusBadRequest, readErr
		}
		if err := s.keep(buffer[:n]); err != nil {
			return http.StatusInsufficientStorage, err
		}
		if readErr == io.EOF {
			_ = body.client.SetReadDeadline(time.Time{})
			return 0, nil
		}
	}
}

func (s *spool) keep(p []byte) (err error) {
	if s.size <= spoolInMemory {
		s.head = append(s.head, p...)
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(spoolDir, "scalws-upload-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name())
	}
	_, err = s.file.Write(p)
	return err
}

// reader starts from the beginning, for each worker that is tried.
func (s *spool) reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.head)
	}
	return io.MultiReader(bytes.NewReader(s.head), io.NewSectionReader(s.file, 0, s.size))
}

func (s *spool) close() {
	s.total.Add(-s.size)
	if s.file != nil {
		_ = s.file.Close()
	}
}
