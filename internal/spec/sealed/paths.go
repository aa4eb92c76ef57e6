// Package sealed says which paths of a sealed node can be written, and which of
// those forget at each boot what was written. The build, the initramfs and the agent all go by it.
package sealed

import (
	"path"
	"slices"
	"strings"
)

const (
	// StateMount is where the state partition is mounted.
	StateMount = "/var"
	// ChangesDir has, at each writable folder's own path, what the node has changed in that folder.
	ChangesDir = StateMount + "/overlays"
	// DiscardedDir has what a boot last took out of /etc, at its path there.
	DiscardedDir = StateMount + "/discarded"
)

// Writable returns the folders that every sealed node can write to, besides StateMount.
func Writable() []string {
	return []string{
		"/etc", "/home", "/media", "/mnt", "/root", "/srv",
		// Not all of /opt: containerd prefers the programs and libraries in /opt/containerd to the system's.
		"/opt/cni/bin",
		// kubelet and the controller manager make their volume plugins' folder here.
		"/usr/libexec/kubernetes",
		"/usr/local/share/ca-certificates",
	}
}

// inMemory are the folders that the kernel or systemd mounts anew at each boot.
func inMemory() []string { return []string{"/dev", "/proc", "/run", "/sys", "/tmp"} }

// verified are the folders from which the system's programs, libraries and units come.
func verified() []string {
	return strings.Fields(`/bin /boot /lib /lib64 /sbin /opt/azure /opt/containerd /usr/bin /usr/lib /usr/lib64 /usr/sbin
		/usr/local/bin /usr/local/lib /usr/local/sbin /usr/local/share/dbus-1 /usr/share/dbus-1 /usr/share/nodebake`)
}

// Within reports whether p is dir or lies in it.
func Within(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}

// Overlap returns the first of dirs that is dir, holds it or lies in it, or "".
func Overlap(dir string, dirs []string) string {
	if i := slices.IndexFunc(dirs, func(other string) bool { return Within(dir, other) || Within(other, dir) }); i >= 0 {
		return dirs[i]
	}
	return ""
}

// Reserved returns the folders that a recipe cannot make writable: those that must stay verified, and those that are writable anyway.
func Reserved() (readOnly, writable []string) {
	return verified(), slices.Concat(Writable(), inMemory(), []string{StateMount})
}

// CanWrite reports whether a node can write to p, given its manifest's writable folders. p has no symlink in it.
func CanWrite(p string, writable []string) bool {
	return slices.ContainsFunc(slices.Concat(writable, inMemory(), []string{StateMount}), func(dir string) bool { return Within(p, dir) })
}

// guarded are patterns for what could define a unit, or get code loaded into a verified program.
func guarded() []string {
	return []string{
		"/etc/systemd/*",
		// Generators make units of these.
		"/etc/fstab", "/etc/crypttab", "/etc/veritytab", "/etc/integritytab", "/etc/init.d", "/etc/rc?.d", "/etc/rc.local", "/etc/system-update",
		// The bus makes a unit of each service that its settings lead to, and they say who may ask systemd for more.
		"/etc/dbus-1",
		// systemd would make these partitions, and then units that mount them.
		"/etc/repart.d",
		// These can write to /run/systemd, or lay files over /usr, before the units start.
		"/etc/tmpfiles.d", "/etc/credstore", "/etc/credstore.encrypted", "/etc/extensions", "/etc/initrd-release",
		// With .updated, systemd would not make the loader's cache again where the image's is out of date.
		"/etc/ld.so.*", "/etc/.updated", "/etc/binfmt.d",
		"/etc/nodebake/kubernetes",
	}
}

// settings are patterns for the parts of /etc/systemd that only configure its daemons.
func settings() []string {
	patterns := []string{"/etc/systemd/network"}
	for _, daemon := range []string{"journald", "logind", "networkd", "resolved", "timesyncd"} {
		patterns = append(patterns, "/etc/systemd/"+daemon+".conf", "/etc/systemd/"+daemon+".conf.d")
	}
	return patterns
}

// Guarded reports whether each boot discards what the node wrote to p.
func Guarded(p string) bool { return matchesOrIsIn(p, guarded()) && !matchesOrIsIn(p, settings()) }

func matchesOrIsIn(p string, patterns []string) bool {
	for ; p != "/" && p != "."; p = path.Dir(p) {
		for _, pattern := range patterns {
			if matched, _ := path.Match(pattern, p); matched {
				return true
			}
		}
	}
	return false
}
