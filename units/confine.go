package units

import (
	"fmt"
	"slices"
	"strings"
)

const homes = "scalws-homes"

// HomeDir is a directory of the tenant's own, which all its workers may change.
func HomeDir(tenant string) string { return "/var/lib/" + homes + "/" + tenant }

// confinement is what no web app needs. Left open are the network, executable
// memory for just-in-time compilers, and reading what the user may read.
var confinement = [][2]string{
	{"NoNewPrivileges", "yes"},
	{"CapabilityBoundingSet", ""},
	{"ProtectSystem", "strict"},
	{"ProtectHome", "read-only"},
	{"ProtectProc", "invisible"},
	{"PrivateDevices", "yes"},
	{"ProtectClock", "yes"},
	{"ProtectControlGroups", "yes"},
	{"ProtectHostname", "yes"},
	{"ProtectKernelLogs", "yes"},
	{"ProtectKernelModules", "yes"},
	{"ProtectKernelTunables", "yes"},
	{"LockPersonality", "yes"},
	{"RestrictNamespaces", "yes"},
	{"RestrictRealtime", "yes"},
	{"RestrictSUIDSGID", "yes"},
	{"SystemCallArchitectures", "native"},
	{"SystemCallFilter", "@system-service"},
	// A runtime that tries a newer system call falls back on an error, not on SIGSYS.
	{"SystemCallErrorNumber", "EPERM"},
}

// confineWorker sets a tenant's processes apart. A user manager, which has no
// user to name, can do none of it.
func (b *builder) confineWorker(tenant, user string, writable, command []string) {
	if user == "" {
		return
	}
	b.confine(user, slices.Concat(writable, command))
	// Node.js lists the network interfaces through netlink.
	b.set("RestrictAddressFamilies", "AF_UNIX AF_INET AF_INET6 AF_NETLINK")
	b.set("StateDirectory", homes+"/"+tenant)
	b.set("StateDirectoryMode", "0700")
	for _, dir := range writable {
		if dir != "" {
			b.allowWriting(dir)
		}
	}
}

func (b *builder) confineProxy(user string, needed []string) {
	if user == "" {
		return
	}
	b.confine(user, needed)
	b.set("RestrictAddressFamilies", "AF_UNIX AF_INET AF_INET6")
	b.set("MemoryDenyWriteExecute", "yes")
	b.set("SystemCallFilter", "~@privileged")
	b.set("UMask", "0077")
}

func (b *builder) confine(user string, needed []string) {
	b.set("User", b.checked(accountValue("user", user)))
	for _, line := range confinement {
		b.set(line[0], line[1])
	}
	// A private /tmp would hide an app that lives there. Binding it in would let
	// a tenant's symlink choose what root mounts.
	if inTmp(needed) {
		b.set("ReadWritePaths", "/tmp /var/tmp")
	} else {
		b.set("PrivateTmp", "yes")
	}
}

func inTmp(paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return strings.HasPrefix(path+"/", "/tmp/") || strings.HasPrefix(path+"/", "/var/tmp/")
	})
}

// allowWriting lifts only the read-only mount: the directory's own permissions still hold.
func (b *builder) allowWriting(dir string) {
	if err := checkPath(dir); err != nil {
		b.check(fmt.Errorf("directory %.200q %w", dir, err))
	}
	word := quoteWord(dir)
	if b.literal {
		word = strings.ReplaceAll(word, "%%", "%")
	}
	b.set("ReadWritePaths", word)
}
