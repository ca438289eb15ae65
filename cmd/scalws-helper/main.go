// Command scalws-helper does, as a tenant and inside its units, what scalwsd must not do as root.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/scalws/scalws/cmd/internal/version"
)

const usage = `Usage: scalws-helper backlog EVERY COMMAND...
       scalws-helper stop
       scalws-helper note FILE
       scalws-helper exec SOCKET UID

scalwsd runs it in an app's units. See man scalws-helper.`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "scalws-helper:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) >= 3 && args[0] == "backlog":
		every, err := time.ParseDuration(args[1])
		if err != nil || every <= 0 {
			return fmt.Errorf("EVERY is %q; give a duration such as 2s", args[1])
		}
		return reportBacklog(every, args[2:])
	case len(args) == 1 && args[0] == "stop":
		// systemd leaves the variable out if the worker has ended by itself.
		if main, _ := strconv.Atoi(os.Getenv("MAINPID")); main > 0 {
			return stopWorker(main)
		}
	case len(args) == 2 && args[0] == "note":
		return noteRun(args[1])
	case len(args) == 3 && args[0] == "exec":
		return serveOperator(args[1], args[2])
	case len(args) == 1 && args[0] == "--version":
		fmt.Println("scalws-helper", version.String())
	case len(args) == 1 && args[0] == "--help":
		fmt.Println(usage)
	default:
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	return nil
}
