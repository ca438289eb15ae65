// Package replay runs recorded snapshots through the scaling engine.
package replay

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/policy"
)

// maxLineBytes is over a hundred times a snapshot with every field.
const maxLineBytes = 64 << 10

// Output receives what a replay finds, as it finds it.
type Output struct {
	// Entry gets each decision, numbered from 1. An error ends the replay.
	Entry func(admin.Entry) error
	// Warn gets what is doubtful but not wrong, once for each kind.
	Warn func(string)
}

type track struct {
	app   *config.App
	state policy.State
	last  time.Time
}

type replayer struct {
	cfg *config.Config
	out Output
	// tracks is keyed by each name under which an app has appeared.
	tracks map[string]*track
	warned map[string]bool
	name   string
	line   int
	seq    uint64
}

// Run reads one JSON snapshot a line from r, which errors call name, and
// returns how many it read. Each app has an engine state of its own. The loop
// is open: ready and target come from the lines, whatever was decided.
// A line's "engine" replaces the state before that line.
func Run(cfg *config.Config, name string, r io.Reader, out Output) (snapshots int, err error) {
	p := &replayer{cfg: cfg, out: out, name: name, tracks: map[string]*track{}, warned: map[string]bool{}}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes+len("\r\n"))
	for p.line = 1; lines.Scan(); p.line++ {
		// Concatenated files have a byte order mark on more lines than the first.
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		if err := p.step(text); err != nil {
			return snapshots, err
		}
		snapshots++
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return snapshots, p.at(fmt.Errorf("the line exceeds %d KiB; put each snapshot on a line of its own", maxLineBytes>>10))
	}
	return snapshots, lines.Err()
}

func (p *replayer) step(text []byte) error {
	r, unknown, err := parse(text)
	if err != nil {
		return p.at(err)
	}
	for _, field := range unknown {
		p.warn(field, fmt.Sprintf("%.40q is not a field of a snapshot, and is ignored", field))
	}
	s := r.Snapshot
	t, err := p.track(s.App)
	if err != nil {
		return p.at(err)
	}
	s.App, s.Time = t.app.ID(), s.Time.UTC()
	if r.Engine != nil {
		if !s.Time.After(t.last) {
			p.warn("rewind", fmt.Sprintf(`the time of %s goes back, and "engine" restarts it there; if exports overlap, decisions repeat`, s.App))
		}
		t.state, t.last = *r.Engine, r.Engine.Time
	}
	if s.Time.After(t.last) {
		t.last = s.Time
	} else {
		p.warn("time", fmt.Sprintf("the time of %s does not advance; such snapshots are ignored", s.App))
	}
	var decisions []policy.Decision
	t.state, decisions = policy.Decide(t.app.Workers.Scaling, t.state, s)
	for _, d := range decisions {
		entry := admin.NewEntry(d, s)
		p.seq++
		entry.Seq = p.seq
		if err := p.out.Entry(entry); err != nil {
			return err
		}
	}
	return nil
}

func (p *replayer) track(name string) (*track, error) {
	if t := p.tracks[name]; t != nil {
		return t, nil
	}
	app, err := p.findApp(name)
	if err != nil {
		return nil, err
	}
	if p.tracks[app.ID()] == nil {
		p.tracks[app.ID()] = &track{app: app}
	}
	p.tracks[name] = p.tracks[app.ID()]
	return p.tracks[name], nil
}

func (p *replayer) findApp(name string) (*config.App, error) {
	if name != "" {
		return p.cfg.FindApp(name)
	}
	apps := p.cfg.Apps()
	if len(apps) != 1 {
		return nil, fmt.Errorf(`"app" is missing, and the configuration has %d apps; add "app": "TENANT/APP"`, len(apps))
	}
	return apps[0], nil
}

func (p *replayer) at(err error) error { return fmt.Errorf("%s:%d: %w", p.name, p.line, err) }

func (p *replayer) warn(kind, message string) {
	const maxWarnings = 20
	if !p.warned[kind] && len(p.warned) < maxWarnings {
		p.warned[kind] = true
		p.out.Warn(fmt.Sprintf("%s:%d: %s", p.name, p.line, message))
	}
}
