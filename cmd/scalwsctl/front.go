package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/front"
)

func frontCommand() cli.Command {
	return cli.Command{
		Name:    "front",
		Args:    []string{"SERVER"},
		Summary: "print the configuration of caddy or nginx for all apps",
		Description: `Print a site for each app that has hosts, for the SERVER in front: caddy or nginx.
It passes on WebSockets, streams and uploads of up to 1 GiB. Caddy gets its own
certificates. nginx serves HTTPS if it is given --cert and --key, in which {host}
stands for an app's first name. Needs no agent, and changes nothing.`,
		Examples: []cli.Example{
			{Purpose: "Serve all apps through Caddy.", Line: "sudo scalwsctl front caddy | sudo tee /etc/caddy/Caddyfile && sudo systemctl reload caddy"},
			{
				Purpose: "The same with nginx, and certbot's certificates.",
				Line:    "sudo scalwsctl front nginx --cert '/etc/letsencrypt/live/{host}/fullchain.pem' --key '/etc/letsencrypt/live/{host}/privkey.pem' | sudo tee /etc/nginx/conf.d/scalws.conf",
			},
		},
		Setup: setupFront,
	}
}

func setupFront(flags *pflag.FlagSet) cli.Run {
	path := configFlag(flags)
	var tls front.TLS
	flags.StringVar(&tls.Cert, "cert", "", "the certificate's `FILE`, with its chain")
	flags.StringVar(&tls.Key, "key", "", "the private key's `FILE`")
	return func(_ context.Context, env *cli.Env, args []string) error {
		if !front.Knows(args[0]) {
			return cli.Usagef("front: %q is not a server that is known here; name caddy or nginx", args[0])
		}
		if (tls.Cert == "") != (tls.Key == "") {
			return cli.Usagef("front: give both --cert and --key, or neither")
		}
		cfg, err := config.LoadOffline(*path)
		if err != nil {
			return err
		}
		text, notes, err := front.Write(args[0], cfg.Apps(), tls)
		for _, note := range notes {
			env.Stderr.Text("scalwsctl: warning: " + note)
		}
		env.Stdout.Verbatim(text)
		return err
	}
}
