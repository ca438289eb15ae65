package units

import (
	"context"
	"fmt"
	"math"
	"path"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

// Values of si_code in waitid(2).
const (
	childKilled = 2
	childDumped = 3
)

// Linux's numbers, whatever this is compiled for.
var signalNames = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM
	STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

// Statuses with which systemd reports that it could not start the program.
var setupFailures = map[int]string{
	200: "its directory could not be entered",
	203: "its program could not be executed",
	216: "its group could not be set",
	217: "its user could not be set",
	226: "its mounts could not be set up",
}

// State is systemd's view of a unit. Its fields are read one after another, so
// they can straddle a change; Watch then reports the unit again.
type State struct {
	// Active and Sub are systemd's ActiveState and SubState. Result is that of a
	// service or socket.
	Active, Sub, Result string
	// PID is a service's main process. ExitStatus tells how the last one ended,
	// until the next starts: its status or, with ExitSignal, the signal's number.
	PID, ExitStatus int
	ExitSignal      bool
	// Restarts counts a service's automatic restarts.
	Restarts int
	// ControlGroup is the cgroup of a service or slice, if it has one now.
	ControlGroup string
	// Job is whether a job is queued or running.
	Job bool
	// Freezer is a service's FreezerState. It tells only of freezes that systemd was asked for.
	Freezer string
	// Status is what a service has last told systemd of itself. It can be any text.
	Status string
	// Started and Ended are those of a job's latest run, and Ended is zero while it lasts. For any
	// other service they are zero, except that one which is being stopped has when that began in Ended.
	Started, Ended time.Time
	// Next is when a timer fires next, and zero while its service runs.
	Next time.Time
}

// FrozenBySystemd reports whether systemd has frozen a service, or is freezing it.
// Thawing its cgroup does not change that; only Manager.Thaw does.
func (s State) FrozenBySystemd() bool { return s.Freezer == "frozen" || s.Freezer == "freezing" }

// Running reports whether the unit is active and, if a service, has a main process.
func (s State) Running() bool {
	// Slices are "active" and sockets "listening", or "running" with no cgroup
	// read for them.
	service := s.Sub == "exited" || s.Sub == "running" && s.ControlGroup != ""
	return s.Active == "active" && (s.PID != 0 || !service)
}

// Orphaned reports whether a service's main process has exited, though under ExitType=cgroup its children keep it active.
func (s State) Orphaned() bool { return s.Sub == "running" && s.PID == 0 && s.ControlGroup != "" }

// Down reports whether the unit is inactive or failed.
func (s State) Down() bool { return s.Active == "inactive" || s.Active == "failed" }

// Exit says how a service's main process ended, to follow its name in a sentence.
func (s State) Exit() string {
	switch {
	case s.Result == "oom-kill":
		return "was killed for lack of memory"
	case s.ExitSignal && s.ExitStatus >= 1 && s.ExitStatus <= len(signalNames):
		return "was killed by SIG" + signalNames[s.ExitStatus-1]
	case s.ExitSignal:
		return fmt.Sprintf("was killed by signal %d", s.ExitStatus)
	case s.Result == "resources":
		return "could not be started for lack of a resource, such as its environment file"
	case setupFailures[s.ExitStatus] != "":
		return fmt.Sprintf("exited with status %d (%s)", s.ExitStatus, setupFailures[s.ExitStatus])
	}
	return fmt.Sprintf("exited with status %d", s.ExitStatus)
}

// Succeeded reports whether a service's main process, which has ended, exited with status 0 in time.
func (s State) Succeeded() bool { return s.Result == "success" && s.ExitStatus == 0 }

// TimedOut reports whether systemd has ended a service because a time limit ran out.
func (s State) TimedOut() bool { return s.Result == "timeout" }

// programFailed reports whether the program itself ended badly. systemd keeps the statuses 200 to 245 for its own failures to run it.
func (s State) programFailed() bool {
	return s.Result == "signal" || s.Result == "core-dump" || s.Result == "exit-code" && (s.ExitStatus < 200 || s.ExitStatus > 245)
}

// cause is what the state adds to the message about a failed job.
func (s State) cause() string {
	switch {
	case s.ExitStatus != 0:
		return ": it " + s.Exit()
	case s.Result != "" && s.Result != "success":
		return fmt.Sprintf(": the unit's result is %q", s.Result)
	}
	return ""
}

// State queries one unit. An unknown unit is inactive.
func (m *Manager) State(ctx context.Context, unit string) (State, error) {
	state, err := m.state(ctx, unit)
	return state, wrap("query", unit, err)
}

func (m *Manager) state(ctx context.Context, unit string) (state State, err error) {
	err = m.call(ctx, func(l *link) (err error) {
		state, err = l.state(ctx, unit)
		return err
	})
	if errorName(err) == errNoSuchUnit {
		return State{Active: "inactive", Sub: "dead"}, nil
	}
	return state, err
}

type property struct {
	iface, name string
	into        any
}

// jobRef is a unit's Job property. Its ID is zero if there is no job.
type jobRef struct {
	ID   uint32
	Path dbus.ObjectPath
}

func (l *link) state(ctx context.Context, unit string) (State, error) {
	// Reading a property would load an unknown unit from disk; GetUnit does not.
	var object dbus.ObjectPath
	if err := l.bus.Object(systemdName, managerPath).CallWithContext(ctx, managerIface+".GetUnit", 0, unit).Store(&object); err != nil {
		return State{}, err
	}
	var (
		s    State
		job  jobRef
		code int
		// These are in microseconds.
		started, ended, next uint64
	)
	// Job comes first: if it shows none, the rest is from after the job's end.
	wanted := []property{{unitIface, "Job", &job}, {unitIface, "ActiveState", &s.Active}, {unitIface, "SubState", &s.Sub}}
	switch path.Ext(unit) {
	case ".service":
		wanted = append(wanted,
			property{unitIface, "FreezerState", &s.Freezer},
			property{serviceIface, "Result", &s.Result},
			property{serviceIface, "MainPID", &s.PID},
			property{serviceIface, "ExecMainCode", &code},
			property{serviceIface, "ExecMainStatus", &s.ExitStatus},
			property{serviceIface, "NRestarts", &s.Restarts},
			property{serviceIface, "StatusText", &s.Status},
			property{serviceIface, "ControlGroup", &s.ControlGroup})
	case ".socket":
		wanted = append(wanted, property{systemdName + ".Socket", "Result", &s.Result})
	case ".timer":
		wanted = append(wanted, property{systemdName + ".Timer", "NextElapseUSecRealtime", &next})
	case ".slice":
		wanted = append(wanted, property{systemdName + ".Slice", "ControlGroup", &s.ControlGroup})
	}
	if err := readProperties(ctx, l.bus.Object(systemdName, object), wanted); err != nil {
		return State{}, err
	}
	s.Job, s.ExitSignal = job.ID != 0, code == childKilled || code == childDumped

	// Few units need these, and a second round keeps the calls that are pending within the bus's limit.
	var times []property
	if strings.HasSuffix(unit, "-job.service") {
		times = []property{{serviceIface, "ExecMainExitTimestamp", &ended}, {serviceIface, "ExecMainStartTimestamp", &started}}
	} else if s.Active == "deactivating" {
		times = []property{{unitIface, "ActiveExitTimestamp", &ended}}
	}
	err := readProperties(ctx, l.bus.Object(systemdName, object), times)
	s.Started, s.Ended, s.Next = timestamp(started), timestamp(ended), timestamp(next)
	return s, err
}

// timestamp is zero for systemd's "never" and "infinity".
func timestamp(micros uint64) time.Time {
	if micros == 0 || micros > math.MaxInt64 {
		return time.Time{}
	}
	return time.UnixMicro(int64(micros)).UTC()
}

// readProperties pipelines single reads. GetAll would have systemd compute
// hundreds of properties, some of them from cgroup files.
func readProperties(ctx context.Context, object dbus.BusObject, wanted []property) error {
	calls := make([]*dbus.Call, len(wanted))
	for i, p := range wanted {
		calls[i] = object.GoWithContext(ctx, propertiesIface+".Get", 0, nil, p.iface, p.name)
	}
	for i, call := range calls {
		var value dbus.Variant
		if err := (<-call.Done).Store(&value); err != nil {
			return err
		}
		if err := value.Store(wanted[i].into); err != nil {
			return fmt.Errorf("property %s: %w", wanted[i].name, err)
		}
	}
	return nil
}
