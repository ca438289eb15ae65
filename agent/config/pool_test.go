package config

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/policy"
)

const agents = `tenants:
  acme:
    pools:
      agents:
        runtime: {type: exec, command: [./agent], directory: /srv/agents/$SCALWS_IDENTITY}
`

func withSessions(keys string) string { return agents + "        sessions: {" + keys + "}\n" }

func TestPoolDefaults(t *testing.T) {
	pool := mustParse(t, agents).Pools()[0]
	equal(t, pool.ID(), "acme/agents")
	rules := policy.None{}.DefaultRules()
	rules.Rollback = policy.RollbackOff
	equal(t, pool.Sessions, Sessions{
		Scaling:      policy.Config{Pool: true, Mode: policy.Recommend, Min: 1, Max: 20, Interval: 10 * time.Second, Policy: policy.None{}, Rules: rules},
		MaxSuspended: 100, IdleTimeout: 5 * time.Minute, StartTimeout: time.Minute, StopTimeout: 30 * time.Second, Ready: ReadyAuto,
	})
}

func TestPoolSettings(t *testing.T) {
	pool := mustParse(t, withSessions(`min_active: 2, max_active: 30, max_suspended: 0, idle_timeout: 1h, ready: Started,
          autoscale: auto, scaling: {type: target-tracking, target: 0.7}, limits: {memory: 64M}`)).Pools()[0]
	s := pool.Sessions
	equal(t, []any{s.Scaling.Min, s.Scaling.Max, s.MaxSuspended, s.IdleTimeout, s.Ready, s.Scaling.Mode, s.Scaling.Policy.Name(), s.Scaling.Rules.Rollback, s.Limits.MemoryBytes},
		[]any{2, 30, 0, time.Hour, ReadyStarted, policy.Auto, "target-tracking", policy.RollbackOff, uint64(64 << 20)})

	braces := strings.Replace(agents, "/srv/agents/$SCALWS_IDENTITY", `"/srv/agents/${SCALWS_IDENTITY}"`, 1)
	equal(t, mustParse(t, braces).Pools()[0].Runtime.Directory, "/srv/agents/$SCALWS_IDENTITY")
}

func TestPoolFaults(t *testing.T) {
	for text, want := range map[string]string{
		withSessions("min_active: 21"):                                    ":6: …above the default max_active (20)",
		withSessions("min_active: 3, max_active: 2"):                      ":6: …min_active (3) is above max_active (2)",
		withSessions("max_active: 0"):                                     ":6: …max_active",
		withSessions("idle_timeout: 5"):                                   ":6: …no unit",
		withSessions("scaling: {type: threshold}"):                        ":6: …threshold",
		withSessions("max_activ: 2"):                                      `:6: …did you mean "max_active"`,
		agents + "        listen: \":80\"\n":                              ":6: …listen",
		strings.Replace(agents, "exec, command: [./agent]", "php-fpm", 1): ":5: …one program",
		agents + `    apps: {agents: {listen: ":80", runtime: {type: exec, command: [a], directory: /}}}`:            "an app of this name",
		agents + `    apps: {a: {listen: ":80", runtime: {type: exec, command: [a], directory: /$SCALWS_IDENTITY}}}`: ":6: …only a pool's sessions",
	} {
		_, err := parseTexts(text)
		wantFaults(t, err, want)
	}
}

func TestLoadChecksOnlyWhatIdentitiesShare(t *testing.T) {
	dir := writeTree(t, map[string]string{"homes/agent": "", "scalws.yaml": `tenants:
  acme:
    pools:
      shared: {runtime: {type: exec, directory: homes/$SCALWS_IDENTITY, command: ./agent}}
      own: {runtime: {type: exec, directory: homes/$SCALWS_IDENTITY/work, command: ./own}}
      new: {runtime: {type: exec, directory: new/$SCALWS_IDENTITY, command: /bin/sh}}
      deep: {runtime: {type: exec, directory: gone/new/$SCALWS_IDENTITY, command: /bin/sh}}
      lost: {runtime: {type: exec, directory: homes/$SCALWS_IDENTITY, command: no-such-program}}
`})
	_, err := Load(filepath.Join(dir, "scalws.yaml"))
	wantFaults(t, err, ":7: …gone…does not exist", ":8: …no-such-program")
}
