package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/replay"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/report"
)

func replayCommand() cli.Command {
	return cli.Command{
		Name:    "replay",
		Args:    []string{"SNAPSHOTS.jsonl"},
		Summary: "print what the policies would decide for recorded snapshots",
		Description: `Run snapshots, one JSON object a line, through the agent's own engine, and print
its decisions. "-" reads standard input. Needs no agent, nor the apps' files.

Each line needs "time", and "app" unless the configuration has only one app or pool.
"ready", "target" and a pool's "ceiling" come from the lines; an absent field is
zero or null.
"engine", which 'scalwsctl export' adds, sets streaks and cooldowns as they were.
A line may be 64 KiB long. With --json, each decision is one line.`,
		Examples: []cli.Example{
			{Purpose: "Try other settings on recorded load.", Line: "scalwsctl replay --config new.yaml monday.jsonl"},
			{Purpose: "Print only the reasons.", Line: "zcat week.jsonl.gz | scalwsctl replay --json - | jq -r .reason"},
		},
		Setup: setupReplay,
	}
}

func setupReplay(flags *pflag.FlagSet) cli.Run {
	path := configFlag(flags)
	asJSON := jsonFlag(flags)
	return func(_ context.Context, env *cli.Env, args []string) error {
		cfg, err := config.LoadOffline(*path)
		if err != nil {
			return err
		}
		if args[0] == "-" {
			return printReplay(env, cfg, "stdin", env.Stdin, *asJSON)
		}
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		return printReplay(env, cfg, args[0], file, *asJSON)
	}
}

func printReplay(env *cli.Env, cfg *config.Config, name string, input io.Reader, asJSON bool) error {
	warn := func(warning string) { env.Stderr.Linef("scalwsctl: warning: %s", warning) }
	if !cfg.Server.Optimizer.Enabled {
		warn("server.optimizer.enabled is false, so the agent itself would decide nothing")
	}
	decisions := 0
	snapshots, err := replay.Run(cfg, name, input, replay.Output{
		Warn: warn,
		Entry: func(entry admin.Entry) error {
			decisions++
			if asJSON {
				env.Stdout.JSONLine(entry)
			} else {
				env.Stdout.Entry(entry)
			}
			return env.Stdout.Err()
		},
	})
	if err == nil && asJSON && snapshots == 0 {
		warn(name + " has no snapshots")
	}
	if err == nil && !asJSON {
		env.Stdout.Linef("%s from %s.", report.Count(decisions, "decision"), report.Count(snapshots, "snapshot"))
	}
	return err
}
