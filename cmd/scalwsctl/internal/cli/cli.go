// Package cli runs one command of a table, and derives the help from it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/cmd/scalwsctl/internal/report"
)

// A Program is a table of commands.
type Program struct {
	Name, Version, Summary string
	Commands               []Command
}

// A Command is one row of the table.
type Command struct {
	Name string
	// Args names the arguments in order. One in [brackets] may be left out,
	// and a last one with ... may repeat.
	Args []string
	// Summary is a phrase for the list of commands; Description, paragraphs.
	Summary, Description string
	Examples             []Example
	Hidden               bool
	// AppsOnly keeps pools out of what completion offers for APP.
	AppsOnly bool
	// Setup declares the flags and does nothing else, since help calls it too.
	Setup func(*pflag.FlagSet) Run
}

// An Example is a command line and what it is for.
type Example struct{ Purpose, Line string }

// Run does a command's work. args already agree with Command.Args in number.
type Run func(ctx context.Context, env *Env, args []string) error

// Env is what a command has of the world.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr *report.Printer
	// Admin is the agent's address, and empty for the default.
	Admin string
}

// Client returns a client of the agent that the user named.
func (e *Env) Client() (*admin.Client, error) {
	if e.Admin == "" {
		return admin.NewClient(admin.SystemAddress())
	}
	client, err := admin.NewClient(e.Admin)
	if err != nil {
		return nil, Usagef("%v; check --admin and $SCALWS_ADMIN", err)
	}
	return client, nil
}

type usageError struct{ error }

// Usagef makes an error that ends the program with status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the command that args name, and returns the exit status.
func (p Program) Main(ctx context.Context, env *Env, args []string) int {
	topic, err := p.run(ctx, env, args)
	if err == nil {
		err = env.Stdout.Err()
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	switch {
	case err == nil:
		return 0
	case errors.As(err, &usageError{}):
		env.Stderr.Text(fmt.Sprintf("%s: %v\nSee '%s --help'.", p.Name, err, topic))
		return 2
	}
	env.Stderr.Text(fmt.Sprintf("%s: %v", p.Name, err))
	return 1
}

// run also returns whose help explains a usage error.
func (p Program) run(ctx context.Context, env *Env, args []string) (topic string, err error) {
	var opts globals
	flags := opts.flags(env)
	flags.SetInterspersed(false)
	if err := flags.Parse(args); err != nil {
		return p.Name, usageError{err}
	}
	args = flags.Args()
	if len(args) > 0 && args[0] == "help" {
		opts.help, args = true, args[1:]
	}
	switch {
	case opts.version:
		env.Stdout.Linef("%s %s", p.Name, p.Version)
		return p.Name, nil
	case opts.help && (len(args) == 0 || slices.Contains([]string{"help", "--help", "-h"}, args[0])):
		env.Stdout.Text(p.help())
		return p.Name, nil
	case len(args) == 0:
		env.Stderr.Text(p.help() + "\n")
		return p.Name, Usagef("no command given")
	}
	command, err := p.find(args[0])
	if err != nil {
		return p.Name, err
	}
	return p.Name + " " + command.Name, p.runCommand(ctx, env, command, &opts, args[1:])
}

func (p Program) runCommand(ctx context.Context, env *Env, command Command, opts *globals, args []string) error {
	flags := opts.flags(env)
	run := command.Setup(flags)
	if err := flags.Parse(args); err != nil {
		return usageError{err}
	}
	switch {
	case opts.version:
		env.Stdout.Linef("%s %s", p.Name, p.Version)
		return nil
	case opts.help:
		env.Stdout.Text(p.commandHelp(command))
		return nil
	}
	if err := command.checkArgs(flags.Args()); err != nil {
		return err
	}
	return run(ctx, env, flags.Args())
}

// globals are the flags that may stand before or after the command.
type globals struct{ help, version bool }

func (g *globals) flags(env *Env) *pflag.FlagSet {
	flags := newFlagSet()
	flags.StringVar(&env.Admin, "admin", env.Admin, "the agent's `ADDRESS` (default $SCALWS_ADMIN, or where the system's agent listens)")
	flags.BoolVarP(&g.help, "help", "h", g.help, "print help")
	flags.BoolVar(&g.version, "version", g.version, "print the version")
	return flags
}

func newFlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	return flags
}
