package cli

import "strings"

func (p Program) find(name string) (Command, error) {
	for _, c := range p.Commands {
		if c.Name == name {
			return c, nil
		}
	}
	if nearest := p.nearest(strings.ToLower(name)); nearest != "" {
		return Command{}, Usagef("unknown command %q; did you mean %q?", name, nearest)
	}
	return Command{}, Usagef("unknown command %.60q", name)
}

// nearest is empty where no command is close enough to have been meant.
func (p Program) nearest(name string) string {
	if name == "version" {
		return "--version"
	}
	best, bestEdits := "", 3
	for _, c := range p.Commands {
		n := edits(name, c.Name)
		if len(name) >= 3 && strings.HasPrefix(c.Name, name) {
			n = min(n, 1)
		}
		if !c.Hidden && n < bestEdits {
			best, bestEdits = c.Name, n
		}
	}
	return best
}

// edits is the Levenshtein distance.
func edits(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

func (c Command) checkArgs(args []string) error {
	given, named := len(args), len(c.Args)
	switch {
	case given < named && !strings.HasPrefix(c.Args[given], "["):
		return Usagef("%s needs %s", c.Name, c.Args[given])
	case given > named && (named == 0 || !strings.Contains(c.Args[named-1], "...")):
		return Usagef("%s: unexpected argument %q", c.Name, args[named])
	}
	return nil
}
