// Package screen lends a whole terminal to one command, and gives it back.
package screen

import (
	"bufio"
	"io"
	"os"

	"golang.org/x/term"
)

// Size is 0 by 0 for a file that is no terminal, or a terminal that does not tell.
func Size(file *os.File) (columns, lines int) {
	columns, lines, _ = term.GetSize(int(file.Fd()))
	return columns, lines
}

// Available reports whether standard input and output are a terminal that can be drawn on.
func Available() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb"
}

// Open switches to the alternate screen, with no cursor and no wrapping. keys closes when the terminal is gone.
func Open() (keys <-chan byte, restore func(), err error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, nil, err
	}
	_, _ = io.WriteString(os.Stdout, "\x1b[?1049h\x1b[?25l\x1b[?7l")
	typed := make(chan byte)
	go func() {
		defer close(typed)
		for in := bufio.NewReader(os.Stdin); ; {
			key, err := in.ReadByte()
			if err != nil {
				return
			}
			typed <- key
		}
	}()
	return typed, func() {
		_, _ = io.WriteString(os.Stdout, "\x1b[?7h\x1b[?25h\x1b[?1049l")
		_ = term.Restore(fd, before)
	}, nil
}
