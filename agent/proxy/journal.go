package proxy

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"
)

const (
	journalSocket = "/run/systemd/journal/socket"
	// accessBacklog is how many lines may wait for a slow journald, and accessBacklogBytes their size in all.
	accessBacklog      = 4096
	accessBacklogBytes = 4 << 20
	// accessFlush is how long an exit waits for them.
	accessFlush = 500 * time.Millisecond
	// accessPatience is how long one line may take, which bounds the exit too.
	accessPatience = time.Second
)

// An accessLog passes lines to journald, and drops them rather than delay a request.
//
// It has a socket of its own, since a full standard error would hold up requests
// that log a failure. That socket is connected, so that a write can sleep until there is room.
type accessLog struct {
	socket string
	lines  chan string
	bytes  atomic.Int64
	lost   atomic.Int64
	conn   net.Conn
}

func (l *accessLog) add(line string) {
	if l.bytes.Add(int64(len(line))) <= accessBacklogBytes {
		select {
		case l.lines <- line:
			return
		default:
		}
	}
	l.bytes.Add(-int64(len(line)))
	l.lost.Add(1)
}

func (l *accessLog) forward(ctx context.Context) {
	defer l.close()
	for ctx.Err() == nil {
		select {
		case line := <-l.lines:
			l.send(line, time.Now().Add(accessPatience))
		case <-ctx.Done():
		}
	}
	for deadline := time.Now().Add(accessFlush); len(l.lines) > 0 && time.Now().Before(deadline); {
		l.send(<-l.lines, deadline)
	}
}

// send uses the simple form of journald's native protocol, since no line holds a newline.
func (l *accessLog) send(line string, deadline time.Time) {
	l.bytes.Add(-int64(len(line)))
	var err error
	if l.conn == nil {
		l.conn, err = net.Dial("unixgram", l.socket)
	}
	if err == nil {
		_ = l.conn.SetWriteDeadline(deadline)
		_, err = fmt.Fprintf(l.conn, "SYSLOG_IDENTIFIER=scalws::access\nPRIORITY=6\nMESSAGE=%s\n", line)
	}
	if err != nil {
		l.lost.Add(1)
		l.close()
	} else if lost := l.lost.Load(); lost > 0 && len(l.lines) == 0 {
		// Under another identifier, so that the access log has one format.
		if _, err := fmt.Fprintf(l.conn, "SYSLOG_IDENTIFIER=scalws-proxy\nPRIORITY=4\nMESSAGE=left out %d lines of the access log\n", lost); err == nil {
			l.lost.Add(-lost)
		}
	}
}

func (l *accessLog) close() {
	if l.conn != nil {
		_ = l.conn.Close()
		l.conn = nil
	}
}
