package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/report"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/screen"
)

func explainCommand() cli.Command {
	return cli.Command{
		Name:    "explain",
		Args:    []string{"APP"},
		Summary: "say why an app has this many workers, and what comes next",
		Description: `Say in sentences how the target came about, what holds it there, what happens
next and when, and which setting changes that. APP may be a pool.`,
		Examples: []cli.Example{
			{Purpose: "Find out why an app does not grow.", Line: "scalwsctl explain shop"},
			{Purpose: "Put the sentences in an alert.", Line: "scalwsctl explain shop --json | jq -r '.headline, .why[]'"},
		},
		Setup: setupExplain,
	}
}

func setupExplain(flags *pflag.FlagSet) cli.Run {
	asJSON := jsonFlag(flags)
	return func(ctx context.Context, env *cli.Env, args []string) error {
		client, err := env.Client()
		if err != nil {
			return err
		}
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		explanation, err := report.Explain(status, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			env.Stdout.JSON(explanation)
		} else {
			columns, _ := screen.Size(os.Stdout)
			env.Stdout.Explanation(explanation, columns, time.Now())
		}
		return nil
	}
}
