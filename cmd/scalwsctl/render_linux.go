package main

import (
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/render"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
)

func renderCommand() cli.Command {
	return cli.Command{
		Name:    "render",
		Summary: "print the units that the configuration makes",
		Description: `Print the slices, slot templates, sockets and proxy services that scalwsd would
write, each under a comment with its name. Needs no agent, and changes nothing.`,
		Examples: []cli.Example{
			{Purpose: "See what an edit does to the units.", Line: "diff <(scalwsctl render) <(scalwsctl render --config new.yaml)"},
			{Purpose: "Print the units of scalwsd --user.", Line: "scalwsctl render --user --config scalws.yaml"},
		},
		Setup: setupRender,
	}
}

func setupRender(flags *pflag.FlagSet) cli.Run {
	path := configFlag(flags)
	user := flags.Bool("user", false, "render for a user's manager, as scalwsd --user does")
	asJSON := jsonFlag(flags)
	return func(_ context.Context, env *cli.Env, _ []string) error {
		cfg, err := config.Load(*path)
		if err != nil {
			return err
		}
		files, err := render.Units(cfg, *user)
		if err != nil {
			return err
		}
		if *asJSON {
			units := []map[string]string{}
			for _, f := range files {
				units = append(units, map[string]string{"name": f.Name, "text": f.Text})
			}
			env.Stdout.JSON(map[string]any{"units": units})
			return nil
		}
		var texts []string
		for _, f := range files {
			texts = append(texts, "# "+f.Name+"\n"+f.Text)
		}
		env.Stdout.Verbatim(strings.Join(texts, "\n"))
		return nil
	}
}
