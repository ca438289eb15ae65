package main

import (
	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/config"
)

func jsonFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("json", false, "print JSON, for scripts")
}

func configFlag(flags *pflag.FlagSet) *string {
	return flags.String("config", config.DefaultPath, "read `FILE`, and conf.d beside it")
}
