// Command scalws-proxy serves one app's socket. systemd starts it, from units that scalwsd writes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/pflag"

	"github.com/scalws/scalws/agent/proxy"
	"github.com/scalws/scalws/cmd/internal/version"
)

const usage = `Usage: scalws-proxy --control DIR

Passes one app's requests to its workers. systemd starts it through the app's
socket unit, which scalwsd writes; it is not run by hand.

`

func main() {
	flags := pflag.NewFlagSet("scalws-proxy", pflag.ContinueOnError)
	control := flags.String("control", "", "the app's control `DIR`, with plan.json and agent.sock")
	showVersion := flags.Bool("version", false, "print the version")
	flags.Usage = func() { fmt.Print(usage, flags.FlagUsages()) }
	switch err := flags.Parse(os.Args[1:]); {
	case errors.Is(err, pflag.ErrHelp):
	case err != nil:
		exit(2, fmt.Errorf("%w; see --help", err))
	case *showVersion:
		fmt.Println("scalws-proxy", version.String())
	case *control == "" || flags.NArg() > 0:
		exit(2, errors.New("takes --control DIR and no arguments; see --help"))
	default:
		if err := serve(*control); err != nil {
			exit(1, err)
		}
	}
}

func exit(status int, err error) {
	fmt.Fprintln(os.Stderr, "scalws-proxy:", err)
	os.Exit(status)
}

func serve(controlDir string) error {
	// A log line to a journal that has gone away must not end the proxy.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	listeners, err := activation.Listeners()
	if err != nil {
		return fmt.Errorf("socket activation: %w", err)
	}
	if len(listeners) != 1 || listeners[0] == nil {
		return errors.New("needs exactly one listening socket from systemd; start the app's .socket unit instead")
	}
	p := proxy.New(controlDir, os.Stderr)
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		return fmt.Errorf("notify systemd: %w", err)
	}
	return p.Serve(ctx, listeners[0])
}
