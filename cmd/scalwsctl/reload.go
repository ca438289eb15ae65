package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
)

func reloadCommand() cli.Command {
	return cli.Command{
		Name:    "reload",
		Summary: "apply the configuration on disk",
		Description: `Have the agent read its configuration again, and wait until the change serves.
A configuration with faults is refused, and what runs stays as it is.`,
		Examples: []cli.Example{
			{Purpose: "Apply an edit.", Line: "sudo scalwsctl reload"},
		},
		Setup: func(flags *pflag.FlagSet) cli.Run {
			force := flags.Bool("force", false, "set a memory limit even if it is below current use")
			return change("Reloaded.", func(ctx context.Context, client *admin.Client, _ []string) (admin.Result, error) {
				return client.Reload(ctx, *force)
			})(flags)
		},
	}
}
