// Package agent is scalwsd: it observes each app, lets the policy decide, and
// reconciles systemd's units with the decision.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/audit"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/layout"
	"github.com/scalws/scalws/agent/internal/metrics"
	"github.com/scalws/scalws/agent/internal/platform"
	"github.com/scalws/scalws/agent/internal/prometheus"
	"github.com/scalws/scalws/agent/internal/recording"
	"github.com/scalws/scalws/agent/internal/state"
	"github.com/scalws/scalws/agent/internal/tenant"
	"github.com/scalws/scalws/agent/internal/usage"
	"github.com/scalws/scalws/units"
	"github.com/scalws/scalws/units/sandbox"
)

// Options say where an agent finds its configuration, state and manager.
type Options struct {
	ConfigPath string
	StateDir   string
	// User chooses the caller's own systemd over the system's.
	User    bool
	Version string
	// ProxyPath is where scalws-proxy is. Left empty, it is beside the running program.
	ProxyPath string
	// Reload makes the agent reload its configuration on each signal.
	Reload <-chan os.Signal
}

type agent struct {
	options Options
	ctx     context.Context
	host    *host.Host
	started time.Time
	// loadConfig reads the configuration on disk, as config.LoadWithHostFaults does.
	loadConfig   func() (*config.Config, map[string]config.Faults, error)
	setOperators func([]admin.Operator)
	// adminListen is the address in force, which a reload cannot change.
	adminListen string
	exporter    http.Handler
	// metricsListener is for server.metrics.listen.
	metricsListener metrics.Listener

	// turn lets one change at a time alter the members and the unit files. It is not held while one is awaited.
	turn chan struct{}
	// The turn guards these two. down is set from Down until the next reload, and
	// leaving has a channel for each tenant that closes once its slice is gone.
	down    bool
	leaving map[string]chan struct{}
	// drainMu orders the changes of the host's drain with their records.
	drainMu sync.Mutex

	mu  sync.Mutex
	cfg *config.Config
	// configError is why the configuration on disk was refused, and configWarnings are about the one in force.
	configError    string
	configWarnings []string
	tenants        map[string]*tenant.Tenant
	members        map[string]member
	logReaders     map[string]int // by tenant
}

// newAgent lacks a host and a configuration.
func newAgent(ctx context.Context, options Options) *agent {
	return &agent{
		options: options, ctx: ctx, started: time.Now(), turn: make(chan struct{}, 1), setOperators: func([]admin.Operator) {},
		loadConfig: func() (*config.Config, map[string]config.Faults, error) {
			return config.LoadWithHostFaults(options.ConfigPath)
		},
		leaving: map[string]chan struct{}{}, tenants: map[string]*tenant.Tenant{}, members: map[string]member{}, logReaders: map[string]int{},
	}
}

// Run runs an agent until ctx ends, and leaves the apps running.
func Run(ctx context.Context, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	paths, unitDir, store, err := openDirs(options)
	if err != nil {
		return err
	}
	defer store.Close()
	a := newAgent(ctx, options)
	first, err := a.firstConfig(store)
	if err != nil {
		return err
	}
	server, err := admin.Listen(a.adminListen, options.User)
	if err != nil {
		return err
	}
	defer server.Close()
	a.setOperators = func(operators []admin.Operator) {
		if err := server.SetOperators(operators); err != nil {
			log.Print(err)
		}
	}
	manager, err := units.Connect(ctx, options.User)
	if err != nil {
		return err
	}
	defer manager.Close()
	a.host = host.New(ctx, paths, platform.Real(manager, unitDir, options.User), store,
		audit.New(store, a.cfg.Server.Optimizer.JournalSize, audit.ToJournald), recording.New(filepath.Join(options.StateDir, "recordings")))
	defer a.leave()
	a.host.Usage.Start(&usage.Linux{Platform: a.host.Platform}, filepath.Join(options.StateDir, "usage"), usage.BootID())
	var metering sync.WaitGroup
	metering.Go(func() { a.host.Usage.Run(ctx) })
	defer metering.Wait()
	defer cancel()
	a.exporter = prometheus.NewHandler(a.readMetrics)
	defer a.metricsListener.Move("", nil)

	if err := a.start(first); ctx.Err() != nil {
		return nil // asked to stop, and the next agent carries on
	} else if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(a) }()
	log.Printf("scalwsd %s drives the %s manager, and answers on %s", options.Version, a.manager(), a.adminListen)
	return a.supervise(served)
}

// openDirs finds the agent's directories, and locks its state.
func openDirs(options Options) (paths layout.Layout, unitDir units.Dir, store *state.Store, err error) {
	if !options.User && os.Geteuid() != 0 {
		return paths, unitDir, nil, errors.New("driving the system manager needs root; use --user for your own systemd")
	}
	if paths, err = layout.New(options.User); err != nil {
		return paths, unitDir, nil, err
	}
	if paths.Proxy, err = filepath.Abs(cmp.Or(options.ProxyPath, paths.Proxy)); err != nil {
		return paths, unitDir, nil, err
	}
	if _, err := os.Stat(paths.Proxy); err != nil {
		return paths, unitDir, nil, fmt.Errorf("scalws-proxy must be beside scalwsd: %w", err)
	}
	if unitDir.Path, err = units.UnitDir(options.User); err != nil {
		return paths, unitDir, nil, err
	}
	stateDir, err := filepath.Abs(options.StateDir)
	if err != nil {
		return paths, unitDir, nil, err
	}
	// Proxies and workers must be able to pass through it.
	if err := os.MkdirAll(filepath.Join(paths.RuntimeRoot, "scalws"), 0o755); err != nil {
		return paths, unitDir, nil, err
	}
	unitDir.Owner = layout.Owner(stateDir)
	store, err = state.Open(stateDir, paths.VolatileState(unitDir.Owner))
	return paths, unitDir, store, err
}

func (a *agent) config() *config.Config {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cfg
}

// managerTimeout is how long a change waits for a manager that is away.
const managerTimeout = time.Minute

// change runs f with the turn to change. ctx ends only the wait for the turn, since a change that has begun is finished.
func (a *agent) change(ctx context.Context, f func(context.Context) error) error {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if a.ctx.Err() != nil {
		return errors.New("scalwsd is stopping; try again once the next one runs")
	}
	ctx, cancel := context.WithTimeout(a.ctx, managerTimeout)
	defer cancel()
	return f(ctx)
}

func (a *agent) manager() string {
	switch {
	case !a.options.User:
		return "system"
	case sandbox.Inside():
		return "sandbox"
	default:
		return "user"
	}
}

// leave lets go of the members. With none left, the next agent has nothing to adopt, and needs only the state on disk.
func (a *agent) leave() {
	members := membersOf[member](a)
	var closing sync.WaitGroup
	for _, m := range members {
		closing.Go(m.Close)
	}
	closing.Wait()
	a.host.Audit.Close()
	a.host.Recorder.Close()
	if len(members) == 0 {
		a.host.Store.DropVolatile()
	}
}
