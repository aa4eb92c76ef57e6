package drift

import (
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/manifests"
)

// system are the folders that hold programs and their settings. The rest of a node is its state.
func system() []string { return []string{"/boot", "/etc", "/opt", "/usr"} }

// stores hold the cached images. containerd adds and removes their entries, but never changes one.
func stores() []string {
	return []string{
		"/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256",
		"/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots",
	}
}

// volatile is what a healthy node changes in the system by itself, at any time.
func volatile() mtree.Patterns {
	patterns := mtree.Patterns{
		"/etc/machine-id", "/etc/hostname", "/etc/hosts", "/etc/ssh/ssh_host_*", "/etc/iscsi/initiatorname.iscsi", "/etc/nvme/host*",
		"/etc/.updated", "/etc/.pwd.lock", "/etc/adjtime", "/etc/ld.so.cache", "/etc/udev/hwdb.bin", "/etc/mtab",
		"/etc/lvm/archive", "/etc/lvm/backup", "/etc/lvm/devices", "/etc/nodebake/proxy.env", paths.CNIConfigDir,
		containerd.MergedPath, containerd.MergedLink, // a change shows in the files that they are made from
	}
	for _, mounted := range []string{"/dev", "/proc", "/run", "/tmp", "/var", "/etc/resolv.conf"} {
		patterns = append(patterns, paths.MounterRoot+mounted)
	}
	return patterns
}

// openFolders are where a cluster's DaemonSets add their programs and data.
func openFolders(m *manifests.Manifest) []string {
	dirs := []string{paths.CNIBinDir, "/usr/libexec/kubernetes/kubelet-plugins"}
	if m.Sealed != nil {
		for _, dir := range m.Sealed.Writable {
			if !slices.Contains(sealed.Writable(), dir) { // the recipe has added it
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

// state are the folders at the top that are not the image's to describe.
func state() []string {
	return []string{"/dev", "/home", "/lost+found", "/media", "/mnt", "/proc", "/root", "/run", "/srv", "/sys", "/tmp", "/var"}
}

func isIn(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return p == dir || mtree.IsBelow(p, dir) })
}

// leadsTo reports whether one of dirs is p or below it.
func leadsTo(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return p == dir || mtree.IsBelow(dir, p) })
}

// storeEntry returns the snapshot or blob that p is or is in, or "".
func storeEntry(p string) string {
	if !isIn(p, stores()) {
		return ""
	}
	for ; p != "/"; p = path.Dir(p) {
		if slices.Contains(stores(), path.Dir(p)) {
			return p
		}
	}
	return ""
}
