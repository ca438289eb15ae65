package main

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/report"
)

func statusCommand() cli.Command {
	return cli.Command{
		Name:    "status",
		Args:    []string{"[APP]"},
		Summary: "show each app's workers, and why it has that many",
		Description: `Show the workers, load, memory and slots of every app, or of APP, and why it
has that many workers. Warnings about the host come first. APP may be a pool,
shown with its sessions and why its ceiling is where it is.`,
		Examples: []cli.Example{
			{Purpose: "Look at one app.", Line: "scalwsctl status acme/shop"},
			{Purpose: "List the apps that lack workers.", Line: "scalwsctl status --json | jq -r '.apps[] | select(.ready < .target).id'"},
		},
		Setup: setupStatus,
	}
}

func setupStatus(flags *pflag.FlagSet) cli.Run {
	asJSON := jsonFlag(flags)
	return func(ctx context.Context, env *cli.Env, args []string) error {
		client, err := env.Client()
		if err != nil {
			return err
		}
		status, err := client.Status(ctx)
		if err == nil && len(args) > 0 {
			status, err = report.Only(status, args[0])
		}
		if err != nil {
			return err
		}
		if *asJSON {
			env.Stdout.JSON(status)
		} else {
			env.Stdout.Status(status, time.Now())
		}
		return nil
	}
}
