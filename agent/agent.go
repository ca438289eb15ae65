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
	"github.com/scalws/scalws/agent/internal/app"
	"github.com/scalws/scalws/agent/internal/audit"
	"github.com/scalws/scalws/agent/internal/capacity"
	"github.com/scalws/scalws/agent/internal/host"
	"github.com/scalws/scalws/agent/internal/metrics"
	"github.com/scalws/scalws/agent/internal/pool"
	"github.com/scalws/scalws/agent/internal/recording"
	"github.com/scalws/scalws/agent/internal/state"
	"github.com/scalws/scalws/agent/internal/tenant"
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
	server  *admin.Server
	started time.Time
	// adminListen is the address in force, which a reload cannot change.
	adminListen string
	exporter    http.Handler
	// metricsListener is for server.metrics.listen.
	metricsListener metrics.Listener

	// changeMu lets one change at a time alter the units. It is not held while one is awaited.
	changeMu sync.Mutex

	mu          sync.Mutex
	cfg         *config.Config
	configError string
	tenants     map[string]*tenant.Tenant
	apps        map[string]*app.App
	pools       map[string]*pool.Pool
}

// Run runs an agent until ctx ends, and leaves the apps running.
func Run(ctx context.Context, options Options) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &agent{options: options, ctx: ctx, started: time.Now(), tenants: map[string]*tenant.Tenant{}, apps: map[string]*app.App{}, pools: map[string]*pool.Pool{}}
	if a.host, err = openHost(options); err != nil {
		return err
	}
	defer a.host.Store.Close()
	cfg, err := a.firstConfig()
	if err != nil {
		return err
	}
	a.cfg, a.adminListen = cfg, cfg.Server.AdminListen
	if a.server, err = admin.Listen(a.adminListen, options.User); err != nil {
		return err
	}
	defer a.server.Close()
	if a.host.Manager, err = units.Connect(ctx, options.User); err != nil {
		return err
	}
	defer a.host.Manager.Close()
	a.host.Audit = audit.New(a.host.Store, cfg.Server.Optimizer.JournalSize)
	a.host.Recorder = recording.New(filepath.Join(options.StateDir, "recordings"))
	defer a.leave()
	a.exporter = metrics.NewHandler(a.readMetrics)
	defer a.metricsListener.Move("", nil)

	if err := a.start(cfg); ctx.Err() != nil {
		return nil // asked to stop, and the next agent carries on
	} else if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() { served <- a.server.Serve(a) }()
	log.Printf("scalwsd %s drives the %s manager, and answers on %s", options.Version, a.manager(), a.adminListen)
	return a.supervise(served)
}

func openHost(options Options) (*host.Host, error) {
	if !options.User && os.Geteuid() != 0 {
		return nil, errors.New("driving the system manager needs root; use --user for your own systemd")
	}
	layout, err := host.NewLayout(options.User)
	if err != nil {
		return nil, err
	}
	if layout.Proxy, err = filepath.Abs(cmp.Or(options.ProxyPath, layout.Proxy)); err != nil {
		return nil, err
	}
	if _, err := os.Stat(layout.Proxy); err != nil {
		return nil, fmt.Errorf("scalws-proxy must be beside scalwsd: %w", err)
	}
	unitDir, err := units.UnitDir(options.User)
	if err != nil {
		return nil, err
	}
	stateDir, err := filepath.Abs(options.StateDir)
	if err != nil {
		return nil, err
	}
	// Proxies and workers must be able to pass through it.
	if err := os.MkdirAll(filepath.Join(layout.RuntimeRoot, "scalws"), 0o755); err != nil {
		return nil, err
	}
	owner := host.Owner(stateDir)
	store, err := state.Open(stateDir, layout.VolatileState(owner))
	machine := capacity.Linux{}
	cores := capacity.NewCores(machine)
	return &host.Host{
		Layout: layout, Units: units.Dir{Path: unitDir, Owner: owner}, Store: store,
		Machine: machine, Cores: cores, Boots: capacity.NewBoots(machine, cores), Memory: capacity.NewMemory(machine),
	}, err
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

const thawTimeout = 10 * time.Second

// leave lets go of the apps and pools. With none left, the next agent has nothing to adopt,
// and needs only the state on disk.
func (a *agent) leave() {
	apps := a.allApps()
	var frozen []string
	for _, app := range apps {
		frozen = append(frozen, app.Close()...)
	}
	pools := a.allPools()
	for _, pool := range pools {
		frozen = append(frozen, pool.Close()...)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(a.ctx), thawTimeout)
	defer cancel()
	a.host.ThawAll(ctx, frozen)
	a.host.Audit.Close()
	a.host.Recorder.Close()
	if len(apps)+len(pools) == 0 {
		a.host.Store.DropVolatile()
	}
}

// stopParentSlices stops the slices that systemd made to hold ours, unless
// another agent has units in them.
func (a *agent) stopParentSlices(ctx context.Context) {
	live, err := a.host.Manager.List(ctx)
	if err == nil && len(live) == 0 {
		err = errors.Join(a.host.Manager.Stop(ctx, "scalws.slice"), a.host.Manager.Stop(ctx, "scalws_proxy.slice"))
	}
	if err != nil {
		log.Printf("stop the empty slices: %v", err)
	}
}
