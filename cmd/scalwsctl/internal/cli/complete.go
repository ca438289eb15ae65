package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// completionTimeout keeps an agent that hangs from holding the user's shell.
const completionTimeout = 2 * time.Second

// Complete says what the last of words, which follow the program's name, may
// become. The first line is "files", "directories" or "words"; after "words"
// comes a WORD:DESCRIPTION for each.
func (p Program) Complete(ctx context.Context, env *Env, words []string) []string {
	typed, last := words[:len(words)-1], words[len(words)-1]
	flags := new(globals).flags(env)
	flags.SetInterspersed(false)
	// A line that is being typed is often not valid, and what parses is enough.
	_ = flags.Parse(typed)
	var command Command
	if args := flags.Args(); len(args) > 0 && !slices.Equal(args, []string{"help"}) {
		var err error
		if command, err = p.find(args[0]); err != nil {
			return offer(last, nil)
		}
		flags = new(globals).flags(env)
		command.Setup(flags)
		_ = flags.Parse(args[1:])
	}

	placeholder := ""
	switch flag := awaitsValue(flags, typed, last); {
	case flag != nil:
		placeholder, _ = pflag.UnquoteUsage(flag)
	case strings.HasPrefix(last, "-") && flags.ArgsLenAtDash() < 0:
		return offer(last, flagChoices(flags))
	case command.Name == "":
		return offer(last, p.commandChoices())
	case flags.NArg() < len(command.Args):
		placeholder = strings.Trim(command.Args[flags.NArg()], "[].")
	}
	switch {
	case placeholder == "APP" || placeholder == "POOL":
		return offer(last, nameChoices(ctx, env, last, placeholder == "APP", !command.AppsOnly))
	case placeholder == "DIR":
		return []string{"directories"}
	case placeholder == "FILE" || strings.Contains(placeholder, "."):
		return []string{"files"}
	}
	return offer(last, nil)
}

func offer(prefix string, choices []string) []string {
	choices = slices.DeleteFunc(choices, func(choice string) bool { return !strings.HasPrefix(choice, prefix) })
	return append([]string{"words"}, choices...)
}

// awaitsValue returns the flag whose value is being typed, if any.
func awaitsValue(flags *pflag.FlagSet, typed []string, last string) (found *pflag.Flag) {
	word, _, joined := strings.Cut(last, "=")
	if !joined {
		if len(typed) == 0 {
			return nil
		}
		word = typed[len(typed)-1]
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.NoOptDefVal == "" && (word == "--"+f.Name || f.Shorthand != "" && word == "-"+f.Shorthand) {
			found = f
		}
	})
	return found
}

func (p Program) commandChoices() (choices []string) {
	for _, c := range p.Commands {
		if !c.Hidden {
			choices = append(choices, c.Name+":"+c.Summary)
		}
	}
	return append(choices, "help:print a command's flags and examples")
}

func flagChoices(flags *pflag.FlagSet) (choices []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if _, usage := pflag.UnquoteUsage(f); !f.Hidden {
			choices = append(choices, "--"+f.Name+":"+usage)
		}
	})
	return choices
}

// nameChoices has every id and, once something is typed, each name that only one tenant has.
func nameChoices(ctx context.Context, env *Env, prefix string, apps, pools bool) (choices []string) {
	client, err := env.Client()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	status, err := client.Status(ctx)
	if err != nil {
		return nil
	}
	type member struct{ id, name, about string }
	var members []member
	owners := map[string]int{}
	add := func(wanted bool, id, about string) {
		if _, name, _ := strings.Cut(id, "/"); wanted {
			members = append(members, member{id, name, about})
			owners[name]++
		}
	}
	for _, app := range status.Apps {
		add(apps, app.ID, string(app.State))
	}
	for _, pool := range status.Pools {
		add(pools, pool.ID, "pool")
	}
	for _, m := range members {
		word := m.id
		if owners[m.name] == 1 && !strings.HasPrefix(m.id, prefix) {
			word = m.name
		}
		choices = append(choices, word+":"+m.about)
	}
	return choices
}
