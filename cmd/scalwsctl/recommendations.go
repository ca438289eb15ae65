package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
)

func recommendationsCommand() cli.Command {
	return cli.Command{
		Name:    "recommendations",
		Args:    []string{"[APP]"},
		Summary: "list recent decisions, with their reasons",
		Description: `List what the agent recommended, applied, rolled back or was kept from doing,
oldest first. It remembers server.optimizer.journal_size entries; for older
ones, run: journalctl -t scalws::audit
APP may be a pool, whose entries move its ceiling.
--follow goes on until Ctrl-C, also through a restart of the agent. With --json
it prints one entry a line.`,
		Examples: []cli.Example{
			{Purpose: "See what autoscale: auto would have done.", Line: "scalwsctl recommendations shop"},
			{Purpose: "Watch decisions as they are made.", Line: "scalwsctl recommendations --follow"},
			{Purpose: "Fetch what is new since entry 120.", Line: "scalwsctl recommendations --after 120 --json"},
		},
		Setup: setupRecommendations,
	}
}

func setupRecommendations(flags *pflag.FlagSet) cli.Run {
	after := flags.Uint64("after", 0, "list only the entries after `SEQ`")
	follow := flags.BoolP("follow", "f", false, "go on listing entries as they come")
	asJSON := jsonFlag(flags)
	return func(ctx context.Context, env *cli.Env, args []string) error {
		client, err := env.Client()
		if err != nil {
			return err
		}
		var app string
		if len(args) > 0 {
			app = args[0]
		}
		journal, err := client.Journal(ctx, app, *after)
		if err != nil {
			return err
		}
		if *follow {
			return followJournal(ctx, env, client, app, *after, *asJSON)
		}
		if *asJSON {
			env.Stdout.JSON(journal)
			return nil
		}
		if len(journal.Entries) == 0 {
			env.Stdout.Text("No decisions to list. 'scalwsctl explain APP' says what an app is waiting for.")
		}
		for _, entry := range journal.Entries {
			entry.Time = entry.Time.Local()
			env.Stdout.Entry(entry)
		}
		return nil
	}
}
