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
	return strings.TrimSuffix(slotStem(tenant, app, revision), "@") + "-template.service"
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
}

// ParseName takes apart the name of a slot, unit template, fork template, proxy or tenant's slice.
func ParseName(unit string) (Ref, bool) {
	if m := slotUnit.FindStringSubmatch(unit); m != nil {
		return Ref{Tenant: restoreDashes(m[1]), App: restoreDashes(m[2]), Revision: m[3], Instance: m[4]}, true
	}
	if m := forkUnit.FindStringSubmatch(unit); m != nil {
		return Ref{Tenant: restoreDashes(m[1]), App: restoreDashes(m[2]), Revision: m[3], ForkTemplate: true}, true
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
