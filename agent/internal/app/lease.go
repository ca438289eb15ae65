package app

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// leaseRecheck is how often an app looks whether another has left its address.
const leaseRecheck = 50 * time.Millisecond

// A Lease is an app's hold on an address. It ends when the app's socket and proxy have stopped.
type Lease struct {
	Listen string
	ended  <-chan struct{}
}

// Lease reports false for an app that holds no address.
func (a *App) Lease() (Lease, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.intent.Bound.Listen == "" || a.frontDown() {
		return Lease{}, false
	}
	if a.front.vacated == nil {
		a.front.vacated = make(chan struct{})
	}
	return Lease{a.intent.Bound.Listen, a.front.vacated}, true
}

func (l Lease) held() bool {
	select {
	case <-l.ended:
		return false
	default:
		return true
	}
}

func (f *front) endLease() {
	if f.vacated != nil {
		close(f.vacated)
		f.vacated = nil
	}
}

// removeSocketFile does what RemoveOnStop= cannot, once the unit names another address.
func removeSocketFile(listen string) {
	if info, err := os.Lstat(listen); filepath.IsAbs(listen) && err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(listen)
	}
}
