// Package install keeps the unit files on disk and those that systemd has loaded the same.
package install

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/scalws/scalws/agent/internal/platform"
	"github.com/scalws/scalws/units"
)

const (
	// A caller waits for so many attempts at a daemon-reload. Later ones are made in the background.
	attempts      = 3
	attemptPause  = 500 * time.Millisecond
	retryPause    = 5 * time.Second
	reloadTimeout = time.Minute
)

// An Installer is safe for concurrent use.
type Installer struct {
	ctx     context.Context
	dir     platform.UnitDir
	systemd platform.Systemd
	// reloading is held through a daemon-reload, so that callers who wait share the next one.
	reloading chan struct{}

	mu    sync.Mutex
	files map[string]written
	// writes counts the changes to files. systemd has loaded those up to loaded.
	writes, loaded uint64
	retrying       bool
}

type written struct {
	file units.File
	at   uint64
}

// New trusts no file to be loaded, since the last agent may have ended between writing and loading it.
func New(ctx context.Context, dir platform.UnitDir, systemd platform.Systemd) *Installer {
	return &Installer{ctx: ctx, dir: dir, systemd: systemd, reloading: make(chan struct{}, 1), files: map[string]written{}}
}

// Install returns once systemd has loaded the files, which takes one daemon-reload at most.
// If that fails, the files that it replaced are put back.
func (i *Installer) Install(ctx context.Context, files ...units.File) error {
	replaced, needed, err := i.write(files)
	for attempt := 1; err == nil; attempt++ {
		if err = i.load(ctx, needed); err == nil {
			return nil
		}
		if attempt < attempts && sleep(ctx, attemptPause) {
			err = nil
		}
	}
	if _, _, err := i.write(replaced); err != nil {
		log.Printf("put the unit files back: %v", err)
	}
	i.retryInBackground()
	return fmt.Errorf("install the unit files: %w", err)
}

// Remove needs no daemon-reload, since systemd unloads a unit that has stopped.
func (i *Installer) Remove(names ...string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, name := range names {
		delete(i.files, name)
	}
	return i.dir.Remove(names...)
}

// write returns the files as they were before, and the write that systemd must have loaded to know them all.
func (i *Installer) write(files []units.File) (replaced []units.File, needed uint64, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	changed, err := i.dir.Write(files...)
	for _, file := range files {
		last, known := i.files[file.Name]
		if known && last.file != file {
			replaced = append(replaced, last.file)
		}
		if changed || last.file != file {
			i.writes++
			i.files[file.Name] = written{file, i.writes}
		}
		needed = max(needed, i.files[file.Name].at)
	}
	return replaced, needed, err
}

func (i *Installer) progress() (writes, loaded uint64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.writes, i.loaded
}

func (i *Installer) load(ctx context.Context, needed uint64) error {
	if _, loaded := i.progress(); loaded >= needed {
		return nil
	}
	select {
	case i.reloading <- struct{}{}:
		defer func() { <-i.reloading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	writes, loaded := i.progress()
	if loaded >= needed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	if err := i.systemd.Reload(ctx); err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.loaded = writes
	return nil
}

// retryInBackground is needed because a daemon-reload that failed may have loaded files that are gone again.
func (i *Installer) retryInBackground() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.retrying {
		return
	}
	i.retrying = true
	go func() {
		for sleep(i.ctx, retryPause) {
			i.mu.Lock()
			needed, done := i.writes, i.loaded == i.writes
			i.retrying = !done
			i.mu.Unlock()
			if done {
				return
			}
			if err := i.load(i.ctx, needed); err != nil && i.ctx.Err() == nil {
				log.Printf("%v; it is tried again in %v", err, retryPause)
			}
		}
	}()
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
