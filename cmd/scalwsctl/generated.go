package main

import (
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
)

// manualCommand prints the man page, for packaging/build.
func manualCommand() cli.Command {
	return cli.Command{Name: "manual", Hidden: true, Setup: func(*pflag.FlagSet) cli.Run {
		return func(_ context.Context, env *cli.Env, _ []string) error {
			env.Stdout.Text(program().Manual())
			return nil
		}
	}}
}

// completeCommand answers the scripts in packaging/completion.
func completeCommand() cli.Command {
	return cli.Command{Name: "complete", Args: []string{"WORD..."}, Hidden: true, Setup: func(*pflag.FlagSet) cli.Run {
		return func(ctx context.Context, env *cli.Env, words []string) error {
			env.Stdout.Text(strings.Join(program().Complete(ctx, env, words), "\n"))
			return nil
		}
	}}
}
