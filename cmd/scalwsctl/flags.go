package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/cli"
)

func jsonFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("json", false, "print JSON, for scripts")
}

func configFlag(flags *pflag.FlagSet) *string {
	return flags.String("config", config.DefaultPath, "read `FILE`, and conf.d beside it")
}

// periodFlags returns a function that reads them, once they are parsed.
func periodFlags(flags *pflag.FlagSet) func() (admin.Period, error) {
	since := flags.String("since", "", "start at `TIME`, such as 14:30 or '2026-01-02 14:30', or so long ago, such as 90min or 7d")
	until := flags.String("until", "", "end at `TIME`, written in the same ways")
	return func() (admin.Period, error) {
		period, err := admin.ParsePeriod(*since, *until, time.Now())
		if err != nil {
			err = cli.Usagef("--%v", err)
		}
		return period, err
	}
}
