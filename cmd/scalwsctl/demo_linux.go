package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/demo"
)

func demoCommand() cli.Command {
	return cli.Command{
		Name:    "demo",
		Summary: "watch a sample app scale on real systemd, in a minute",
		Description: `Run an agent of its own with a sample app, send that app load on loopback, and
show its units come and go, with the reason for each decision. It uses your
systemd user manager, or else a private one, needs no configuration, and cleans
up after itself, also on Ctrl-C. It fails if a request fails, nothing scales, or
more workers do not shorten the wait.`,
		Examples: []cli.Example{
			{Purpose: "Watch it.", Line: "scalwsctl demo"},
			{Purpose: "Try a new installation quickly.", Line: "scalwsctl demo --speed 4"},
		},
		Setup: setupDemo,
	}
}

func setupDemo(flags *pflag.FlagSet) cli.Run {
	speed := flags.Int("speed", 1, "run `N` times as fast, from 1 to 4")
	return func(ctx context.Context, env *cli.Env, _ []string) error {
		if *speed < 1 || *speed > demo.MaxSpeed {
			return cli.Usagef("--speed is %d; give 1 to %d", *speed, demo.MaxSpeed)
		}
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		// Uncaught, SIGPIPE from "scalwsctl demo | head" would leave the units running.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return demo.Run(ctx, env.Stdout, *speed)
	}
}

func demoWorkerCommand() cli.Command {
	return cli.Command{
		Name:        demo.WorkerCommand,
		Hidden:      true,
		Description: "Serve the demo's sample app on the Unix socket $PORT.",
		Setup: func(*pflag.FlagSet) cli.Run {
			return func(context.Context, *cli.Env, []string) error { return demo.Serve(os.Getenv("PORT")) }
		},
	}
}
