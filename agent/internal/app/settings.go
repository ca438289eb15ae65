package app

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/scalws/scalws/agent/config"
	"github.com/scalws/scalws/agent/internal/loop"
	"github.com/scalws/scalws/agent/internal/wire"
	"github.com/scalws/scalws/policy"
	"github.com/scalws/scalws/units"
)

// settings are an app's configuration, in a form that can be saved. Its runtimes are left out, since the revisions have them.
type settings struct {
	*config.App
	// customPolicy names one that was saved, and that only the configuration can make again.
	customPolicy string
}

type savedSettings struct {
	App config.App `json:"app"`
	// At most one of these is set.
	Threshold *policy.Threshold      `json:"threshold,omitempty"`
	Tracking  *policy.TargetTracking `json:"target_tracking,omitempty"`
	Steps     *policy.Steps          `json:"steps,omitempty"`
	Demand    *policy.Demand         `json:"demand,omitempty"`
	None      *policy.None           `json:"none,omitempty"`
	Custom    string                 `json:"custom,omitempty"`
}

func (s settings) MarshalJSON() ([]byte, error) {
	saved := savedSettings{App: *s.App, Custom: s.customPolicy}
	saved.App.Runtime, saved.App.Routes, saved.App.Workers.Scaling.Policy = config.Runtime{}, nil, nil
	switch p := s.Workers.Scaling.Policy.(type) {
	case nil:
	case policy.Threshold:
		saved.Threshold = &p
	case policy.TargetTracking:
		saved.Tracking = &p
	case policy.Steps:
		saved.Steps = &p
	case policy.Demand:
		saved.Demand = &p
	case policy.None:
		saved.None = &p
	default:
		saved.Custom = p.Name()
	}
	return json.Marshal(saved)
}

func (s *settings) UnmarshalJSON(text []byte) error {
	var saved savedSettings
	err := json.Unmarshal(text, &saved)
	*s = settings{App: &saved.App, customPolicy: saved.Custom}
	config.LoadZones(s.Workers.Scaling.Schedule)
	for _, b := range s.Background {
		config.LoadZones(b.Workers.Scaling.Schedule)
	}
	switch p := &s.Workers.Scaling.Policy; {
	case saved.Threshold != nil:
		*p = *saved.Threshold
	case saved.Tracking != nil:
		*p = *saved.Tracking
	case saved.Steps != nil:
		*p = *saved.Steps
	case saved.Demand != nil:
		*p = *saved.Demand
	case saved.None != nil:
		*p = *saved.None
	}
	return err
}

// beside returns the settings of a release that serves on while cfg has another runtime. They follow cfg
// in the length of a window, which is the host's. A custom policy that cfg no longer has holds the target.
func (s settings) beside(cfg *config.App) settings {
	s.App = new(*s.App)
	scaling := &s.Workers.Scaling
	if p := cfg.Workers.Scaling.Policy; p != nil && p.Name() == s.customPolicy {
		scaling.Policy, s.customPolicy = p, ""
	}
	scaling.Interval, s.Background = cfg.Workers.Scaling.Interval, slices.Clone(s.Background)
	for i, b := range s.Background {
		s.Background[i] = new(*b)
		s.Background[i].Workers.Scaling.Interval = scaling.Interval
	}
	return s
}

// fallbackSettings are enough to let workers finish their requests and stop. The last plan, if any, has the true ones.
func fallbackSettings(l *loop.Loop, socket units.Socket, plan *wire.Plan) *config.App {
	plan = cmp.Or(plan, &wire.Plan{QueueSize: 1024, QueueTimeout: 30 * time.Second, ResponseTimeout: time.Minute, StopTimeout: 30 * time.Second})
	cfg := &config.App{
		Tenant: l.TenantName, Name: l.Name, Listen: socket.Listen, ListenGroup: socket.Group, TrustedProxies: plan.TrustedProxies,
		Queue: config.Queue{Size: plan.QueueSize, Timeout: plan.QueueTimeout}, ResponseTimeout: plan.ResponseTimeout,
		HealthPath: plan.HealthPath, AccessLog: plan.AccessLog,
		Workers: config.Workers{Scaling: policy.Config{Mode: policy.Off, Max: 1}, StartTimeout: time.Minute, StopTimeout: plan.StopTimeout, Affinity: string(plan.Affinity)},
	}
	for _, s := range plan.Slots {
		if s.Route == "" {
			cfg.Workers.MaxConcurrency = s.MaxConcurrency
		}
	}
	return cfg
}
