// Package units renders the unit files of scalws and drives systemd over D-Bus.
package units

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	tenantPrefix = "scalws-"
	proxyPrefix  = "scalws_proxy-"
	proxySlice   = "scalws_proxy.slice"

	// Three such names and an instance fit in systemd's 255 characters.
	maxNameLength = 64
)

var (
	namePattern     = regexp.MustCompile(`^[a-z0-9-]+$`)
	revisionPattern = regexp.MustCompile(`^[A-Za-z0-9_.]+$`)

	sliceUnit = regexp.MustCompile(`^scalws-([a-z0-9_]+)\.slice$`)
	slotUnit  = regexp.MustCompile(`^scalws-([a-z0-9_]+)-([a-z0-9_]+)-([A-Za-z0-9_.]+)@([A-Za-z0-9:_.\\-]*)\.service$`)
	forkUnit  = regexp.MustCompile(`^scalws-([a-z0-9_]+)-([a-z0-9_]+)-([A-Za-z0-9_.]+)-template\.service$`)
	ownUnit   = regexp.MustCompile(`^scalws-([a-z0-9_]+)-([a-z0-9_]+)-([A-Za-z0-9_.]+)-(backlog|before)\.service$`)
	jobUnit   = regexp.MustCompile(`^scalws-([a-z0-9_]+)-([a-z0-9_]+)-([a-z0-9_]+)-job\.(?:service|timer)$`)
	proxyUnit = regexp.MustCompile(`^scalws_proxy-([a-z0-9_]+)-([a-z0-9_]+)\.(?:socket|service)$`)
)

// SliceName names a tenant's slice.
func SliceName(tenant string) string {
	return tenantPrefix + hideDashes(tenant) + ".slice"
}

// SlotTemplate names the template of a revision's slots.
func SlotTemplate(tenant, app, revision string) string {
	return slotStem(tenant, app, revision) + ".service"
}

// SlotName names slot n of a revision.
func SlotName(tenant, app, revision string, n int) string {
	return slotStem(tenant, app, revision) + strconv.Itoa(n) + ".service"
}

// ForkTemplateName names the unit that a revision's workers are forked from.
func ForkTemplateName(tenant, app, revision string) string {
	return soleStem(tenant, app, revision, "template") + ".service"
}

// BacklogName names the unit that runs the backlog command of a revision's background workers.
func BacklogName(tenant, app, revision string) string {
	return soleStem(tenant, app, revision, "backlog") + ".service"
}

// BeforeName names the unit that runs once before a revision is deployed.
func BeforeName(tenant, app, revision string) string {
	return soleStem(tenant, app, revision, "before") + ".service"
}

// JobService names the unit that runs a scheduled job, whichever revision it is of.
func JobService(tenant, app, job string) string {
	return soleStem(tenant, app, hideDashes(job), "job") + ".service"
}

// JobTimer names the unit that starts a scheduled job.
func JobTimer(tenant, app, job string) string {
	return soleStem(tenant, app, hideDashes(job), "job") + ".timer"
}

// RevisionFiles names all the unit files that a revision may have.
func RevisionFiles(tenant, app, revision string) []string {
	return []string{SlotTemplate(tenant, app, revision), ForkTemplateName(tenant, app, revision), BacklogName(tenant, app, revision), BeforeName(tenant, app, revision)}
}

// ProxySocket names the unit that holds an app's listening address.
func ProxySocket(tenant, app string) string { return proxyStem(tenant, app) + ".socket" }

// ProxyService names the unit that runs an app's proxy.
func ProxyService(tenant, app string) string { return proxyStem(tenant, app) + ".service" }

// Ref is what a unit's name says about it. A slice has only a Tenant, and
// neither kind of template has an Instance.
type Ref struct {
	Tenant, App, Revision, Instance string
	Proxy, ForkTemplate             bool
	Backlog, Before                 bool
	// Job names the scheduled job of a timer or its service.
	Job string
}

// ParseName takes apart the name of any unit or unit template that this package names.
func ParseName(unit string) (Ref, bool) {
	if m := slotUnit.FindStringSubmatch(unit); m != nil {
		return Ref{Tenant: restoreDashes(m[1]), App: restoreDashes(m[2]), Revision: m[3], Instance: m[4]}, true
	}
	if m := forkUnit.FindStringSubmatch(unit); m != nil {
		return Ref{Tenant: restoreDashes(m[1]), App: restoreDashes(m[2]), Revision: m[3], ForkTemplate: true}, true
	}
	if m := ownUnit.FindStringSubmatch(unit); m != nil {
		return Ref{Tenant: restoreDashes(m[1]), App: restoreDashes(m[2]), Revision: m[3], Backlog: m[4] == "backlog", Before: m[4] == "before"}, true
	}
	if m := jobUnit.FindStringSubmatch(unit); m != nil {
		return Ref{Tenant: restoreDashes(m[1]), App: restoreDashes(m[2]), Job: restoreDashes(m[3])}, true
	}
	if m := proxyUnit.FindStringSubmatch(unit); m != nil {
		return Ref{Tenant: restoreDashes(m[1]), App: restoreDashes(m[2]), Proxy: true}, true
	}
	if m := sliceUnit.FindStringSubmatch(unit); m != nil {
		return Ref{Tenant: restoreDashes(m[1])}, true
	}
	return Ref{}, false
}

func slotStem(tenant, app, revision string) string {
	return tenantPrefix + hideDashes(tenant) + "-" + hideDashes(app) + "-" + revision + "@"
}

// soleStem is for a unit that has no instances.
func soleStem(tenant, app, name, kind string) string {
	return strings.TrimSuffix(slotStem(tenant, app, name), "@") + "-" + kind
}

func proxyStem(tenant, app string) string {
	return proxyPrefix + hideDashes(tenant) + "-" + hideDashes(app)
}

// systemd nests slices and drop-in directories on dashes.
func hideDashes(name string) string    { return strings.ReplaceAll(name, "-", "_") }
func restoreDashes(name string) string { return strings.ReplaceAll(name, "_", "-") }

func checkName(kind, name string) error {
	if len(name) > maxNameLength || !namePattern.MatchString(name) {
		return fmt.Errorf("%s name %.80q: use 1 to %d lower-case letters, digits and dashes", kind, name, maxNameLength)
	}
	return nil
}

func checkRevision(revision string) error {
	if len(revision) > maxNameLength || !revisionPattern.MatchString(revision) {
		return fmt.Errorf("revision %.80q: use 1 to %d letters, digits, dots and underscores", revision, maxNameLength)
	}
	return nil
}
