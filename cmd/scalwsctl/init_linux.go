package main

import (
	"context"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/project"
)

func initCommand() cli.Command {
	return cli.Command{
		Name:    "init",
		Args:    []string{"[DIR]"},
		Summary: "print a configuration for a Node.js, Python, PHP or Ruby project",
		Description: `Recognise the project in DIR, or in the working directory, and print a commented
file for conf.d. Its address is one that no configured app and no program has.
It carries over a Procfile or a pm2 ecosystem file, and says what it could not.
Of the project's code it runs only an ecosystem file, and never as root.`,
		Examples: []cli.Example{
			{Purpose: "Add an app.", Line: "scalwsctl init /srv/shop | sudo tee /etc/scalws/conf.d/shop.yaml && sudo scalwsctl reload"},
			{Purpose: "Add one to a tenant.", Line: "scalwsctl init --tenant acme --listen 127.0.0.1:8081 /srv/blog"},
		},
		Setup: setupInit,
	}
}

func setupInit(flags *pflag.FlagSet) cli.Run {
	var choices project.Choices
	flags.StringVar(&choices.Tenant, "tenant", "", "the tenant's `NAME` (default the directory's owner, or \"default\")")
	flags.StringVar(&choices.Name, "name", "", "the app's `NAME` (default the directory's)")
	flags.StringVar(&choices.Listen, "listen", "", "the app's `ADDRESS` (default the first free port from 8080)")
	path := configFlag(flags)
	return func(_ context.Context, env *cli.Env, args []string) error {
		dir := append(args, ".")[0]
		found, err := project.Recognise(dir)
		if err != nil {
			return err
		}
		choices.Owner = ownerOf(dir)
		choices.Existing, _ = config.LoadOffline(*path) // a first app has none to join
		text, err := found.Entry(choices)
		env.Stdout.Verbatim(text)
		for _, note := range found.Notes {
			env.Stderr.Linef("scalwsctl: note: %s", note)
		}
		return err
	}
}

// ownerOf is empty for root, and for a user with no name.
func ownerOf(dir string) string {
	info, err := os.Stat(dir)
	if err != nil {
		return ""
	}
	owner, err := user.LookupId(strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Uid)))
	if err != nil || owner.Uid == "0" {
		return ""
	}
	return owner.Username
}
