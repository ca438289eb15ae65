package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/report"
)

func checkCommand() cli.Command {
	return cli.Command{
		Name:    "check",
		Summary: "find every fault in the configuration",
		Description: `Read the configuration as scalwsd does, and report all its faults at once, each
with file and line. It also warns of symlinks that would give 404, and of ${NAME}
in env files. Needs no agent, and changes nothing.`,
		Examples: []cli.Example{
			{Purpose: "Check an edit before applying it.", Line: "sudo scalwsctl check && sudo scalwsctl reload"},
			{Purpose: "Check a file that is meant for another host.", Line: "scalwsctl check --offline --config web1/scalws.yaml"},
		},
		Setup: setupCheck,
	}
}

type verdict struct {
	OK     bool          `json:"ok"`
	Apps   []string      `json:"apps"`
	Pools  []string      `json:"pools"`
	Faults config.Faults `json:"faults"`
	// Warnings are valid, but unlikely to be meant.
	Warnings config.Faults `json:"warnings,omitempty"`
}

func setupCheck(flags *pflag.FlagSet) cli.Run {
	path := configFlag(flags)
	// On another system, the file can only be meant for another host.
	offline := flags.Bool("offline", runtime.GOOS != "linux", "do not look for the apps' directories and programs")
	asJSON := jsonFlag(flags)
	return func(_ context.Context, env *cli.Env, _ []string) error {
		cfg, warnings, err := loadToCheck(*path, *offline)
		v := verdict{OK: err == nil, Apps: []string{}, Pools: []string{}, Faults: config.Faults{}, Warnings: warnings}
		if v.OK {
			for _, app := range cfg.Apps() {
				v.Apps = append(v.Apps, app.ID())
			}
			for _, pool := range cfg.Pools() {
				v.Pools = append(v.Pools, pool.ID())
			}
		} else if !errors.As(err, &v.Faults) {
			return err
		}
		switch {
		case *asJSON:
			env.Stdout.JSON(v)
		case v.OK:
			for _, w := range warnings {
				w.Message = "warning: " + w.Message
				env.Stderr.Text(w.String())
			}
			counts := report.Count(len(cfg.Tenants), "tenant") + ", " + report.Count(len(v.Apps), "app")
			if len(v.Pools) > 0 {
				counts += ", " + report.Count(len(v.Pools), "pool")
			}
			env.Stdout.Linef("%s is valid: %s.", *path, counts)
		default:
			// Bare lines, in the form that editors jump to.
			env.Stderr.Text(err.Error())
		}
		if !v.OK {
			return fmt.Errorf("the configuration has %s", report.Count(len(v.Faults), "fault"))
		}
		return nil
	}
}

func loadToCheck(path string, offline bool) (*config.Config, config.Faults, error) {
	if offline {
		cfg, err := config.LoadOffline(path)
		return cfg, nil, err
	}
	return config.LoadWithWarnings(path)
}
