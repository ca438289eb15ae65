package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/follow"
)

const followInterval = 500 * time.Millisecond

func followJournal(ctx context.Context, env *cli.Env, client *admin.Client, app string, after uint64, asJSON bool) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	// The caller has checked the name: one that is not found is the id of an app that was removed.
	if id, err := status.FindID(app); app != "" && err == nil {
		app = id
	}
	reader := follow.Reader{Agent: client, Recover: follow.FromJournald, Seq: after}
	for away := false; env.Stdout.Err() == nil; {
		entries, missed, err := reader.Next(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && !away:
			env.Stderr.Text(fmt.Sprintf("scalwsctl: %v\nWaiting for it.", err))
		case err == nil && away:
			env.Stderr.Text("scalwsctl: the agent answers again.")
		}
		away = err != nil
		if missed > 0 {
			env.Stderr.Linef("scalwsctl: the agent no longer has %d of the host's entries. See: sudo journalctl -t scalws::audit", missed)
		}
		for _, entry := range entries {
			switch {
			case app != "" && entry.App != app:
			case asJSON:
				env.Stdout.JSONLine(entry)
			default:
				entry.Time = entry.Time.Local()
				env.Stdout.Entry(entry)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followInterval):
		}
	}
	return nil
}
