// Package sealed says which paths of a sealed node can be written, and in which of those
// each boot discards what was written. The build, the initramfs and the agent all follow it.
package sealed

import (
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// StateMount is where the state partition is mounted.
	StateMount = "/var"
	// ChangesDir has, at each writable directory's own path, what the node has changed in that directory.
	ChangesDir = StateMount + "/overlays"
	// DiscardedDir has what a boot last removed from /etc, at its path there.
	DiscardedDir = StateMount + "/discarded"
)

var (
	writableDirs = []string{
		"/etc", "/home", "/media", "/mnt", "/root", "/srv",
		// Not all of /opt: containerd prefers the binaries and libraries in /opt/containerd to the system's.
		"/opt/cni/bin",
		// kubelet and the controller manager create their volume plugins' directory here.
		"/usr/libexec/kubernetes",
		"/usr/local/share/ca-certificates",
	}

	// mountedDirs are writable because the kernel, systemd or the initramfs mounts something on them.
	mountedDirs = []string{"/dev", "/proc", "/run", "/sys", "/tmp", StateMount}

	// verifiedDirs hold the system's binaries, libraries and units.
	verifiedDirs = []string{
		"/bin", "/boot", "/lib", "/lib64", "/sbin", "/opt/azure", "/opt/containerd", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/sbin",
		"/usr/local/bin", "/usr/local/lib", "/usr/local/sbin", "/usr/local/share/dbus-1", "/usr/share/dbus-1", "/usr/share/nodebake",
	}

	// guardedPatterns match what could define a unit, or get code loaded into a verified binary.
	guardedPatterns = []string{
		"/etc/systemd/*",
		// Generators make units from these.
		"/etc/fstab", "/etc/crypttab", "/etc/veritytab", "/etc/integritytab",
		"/etc/init.d", "/etc/rc?.d", "/etc/rc.local", "/etc/system-update",
		// D-Bus makes a unit for each service that its settings point to, and they say who may ask systemd for more.
		"/etc/dbus-1",
		// systemd would create these partitions, and then units that mount them.
		"/etc/repart.d",
		// These can write to /run/systemd, or overlay files on /usr, before the units start.
		"/etc/tmpfiles.d", "/etc/credstore", "/etc/credstore.encrypted", "/etc/extensions", "/etc/initrd-release",
		// With .updated, systemd would not rebuild the dynamic loader's cache if the image's is out of date.
		"/etc/ld.so.*", "/etc/.updated", "/etc/binfmt.d",
		paths.KubernetesLink,
	}

	// unguardedPatterns match the parts of /etc/systemd that only configure its daemons.
	unguardedPatterns = []string{
		"/etc/systemd/network",
		"/etc/systemd/journald.conf", "/etc/systemd/journald.conf.d",
		"/etc/systemd/logind.conf", "/etc/systemd/logind.conf.d",
		"/etc/systemd/networkd.conf", "/etc/systemd/networkd.conf.d",
		"/etc/systemd/resolved.conf", "/etc/systemd/resolved.conf.d",
		"/etc/systemd/timesyncd.conf", "/etc/systemd/timesyncd.conf.d",
	}
)

// Writable returns the directories that every sealed node can write to, besides StateMount.
func Writable() []string { return slices.Clone(writableDirs) }

// Reserved returns the directories that a recipe cannot make writable: those that must stay verified, and those that already are.
func Reserved() (readOnly, writable []string) {
	return slices.Clone(verifiedDirs), slices.Concat(writableDirs, mountedDirs)
}

// Overlap returns the first of dirs that is dir, contains it or is in it, or "".
func Overlap(dir string, dirs []string) string {
	for _, other := range dirs {
		if paths.Within(dir, other) || paths.Within(other, dir) {
			return other
		}
	}
	return ""
}

// CanWrite reports whether a node can write to p, given its manifest's writable directories. p must contain no symlink.
func CanWrite(p string, writable []string) bool {
	return slices.ContainsFunc(slices.Concat(writable, mountedDirs), func(dir string) bool { return paths.Within(p, dir) })
}

// Guarded reports whether each boot discards what the node wrote to p.
func Guarded(p string) bool { return matches(p, guardedPatterns) && !matches(p, unguardedPatterns) }

// matches reports whether a pattern matches p or one of its parents.
func matches(p string, patterns []string) bool {
	for ; p != "/" && p != "."; p = path.Dir(p) {
		for _, pattern := range patterns {
			if matched, _ := path.Match(pattern, p); matched {
				return true
			}
		}
	}
	return false
}
