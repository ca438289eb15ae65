package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/units"
)

func logsCommand() cli.Command {
	return cli.Command{
		Name:    "logs",
		Args:    []string{"APP"},
		Summary: "show what an app's workers and proxy wrote",
		Description: `Show the journal of all the app's slots and revisions, and of its proxy, with each
line's unit. Given as tenant/app, it works with the agent down and for a removed app.
APP may be a pool, whose sessions' lines are shown.`,
		Examples: []cli.Example{
			{Purpose: "Watch a deploy.", Line: "sudo scalwsctl logs shop -f"},
			{Purpose: "Read the last hour.", Line: "sudo scalwsctl logs shop --since -1h"},
		},
		Setup: func(flags *pflag.FlagSet) cli.Run {
			follow := flags.BoolP("follow", "f", false, "wait for new lines")
			lines := flags.StringP("lines", "n", "", "show only the last `N` lines")
			since := flags.String("since", "", "start at `TIME`, as journalctl reads it")
			asJSON := jsonFlag(flags)
			return func(ctx context.Context, env *cli.Env, args []string) error {
				options := []string{"--output=with-unit", "--no-hostname"}
				for option, wanted := range map[string]bool{
					"--follow": *follow, "--lines=" + *lines: *lines != "", "--since=" + *since: *since != "", "--output=json": *asJSON,
				} {
					if wanted {
						options = append(options, option)
					}
				}
				return showLogs(ctx, env, args[0], options)
			}
		},
	}
}

func showLogs(ctx context.Context, env *cli.Env, name string, options []string) error {
	_, id, err := reachableApp(ctx, env, name)
	if strings.Contains(name, "/") && (errors.Is(err, admin.ErrDown) || errors.Is(err, admin.ErrNotFound)) {
		env.Stderr.Text("scalwsctl: showing what the journal has, although: " + err.Error())
		id, err = name, nil
	}
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	tenant, app, _ := strings.Cut(id, "/")
	if err := cli.HandOver(units.LogCmd(ctx, tenant, app, options...)); ctx.Err() == nil {
		return err
	}
	return nil
}
