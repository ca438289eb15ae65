package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

func (p Program) help() string {
	width := 0
	for _, c := range p.Commands {
		width = max(width, len(c.synopsis()))
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n\nUsage: %s [--admin ADDRESS] COMMAND [FLAGS] [ARGUMENTS]\n\nCommands:\n", p.Summary, p.Name)
	for _, c := range p.Commands {
		if !c.Hidden {
			fmt.Fprintf(&b, "  %-*s  %s\n", width, c.synopsis(), c.Summary)
		}
	}
	fmt.Fprintf(&b, "\n%s\nAPP is tenant/app, or app where only one tenant has it; POOL likewise.\n", globalHelp())
	fmt.Fprintf(&b, "Exit status: 0 for success, 1 for failure, 2 for wrong usage.\n")
	fmt.Fprintf(&b, "Run '%s help COMMAND' for a command's flags and examples.", p.Name)
	return b.String()
}

func (p Program) commandHelp(c Command) string {
	var b strings.Builder
	usage := append([]string{p.Name, c.Name, "[FLAGS]"}, c.Args...)
	fmt.Fprintf(&b, "Usage: %s\n\n%s\n\n", strings.Join(usage, " "), c.Description)
	flags := newFlagSet()
	c.Setup(flags)
	if flags.HasAvailableFlags() {
		fmt.Fprintf(&b, "Flags:\n%s\n", flagHelp(flags))
	}
	fmt.Fprintf(&b, "%s\nExamples:", globalHelp())
	for _, e := range c.Examples {
		fmt.Fprintf(&b, "\n  # %s\n  %s\n", e.Purpose, e.Line)
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func globalHelp() string {
	return "Global flags:\n" + flagHelp(new(globals).flags(&Env{}))
}

// flagHelp stands in for FlagUsages, which adds [=true|false] to every switch.
func flagHelp(flags *pflag.FlagSet) string {
	var b strings.Builder
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name := "--" + f.Name
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if f.NoOptDefVal == "" {
			name += " " + value
		}
		if !slices.Contains([]string{"", "0", "0s", "false"}, f.DefValue) {
			usage += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(&b, "  %-16s  %s\n", name, usage)
	})
	return b.String()
}

func (c Command) synopsis() string {
	return strings.Join(append([]string{c.Name}, c.Args...), " ")
}
