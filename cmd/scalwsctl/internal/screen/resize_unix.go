//go:build unix

package screen

import (
	"os"
	"os/signal"
	"syscall"
)

// Resizes receives when the terminal's size has changed.
func Resizes() <-chan os.Signal {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	return resized
}
