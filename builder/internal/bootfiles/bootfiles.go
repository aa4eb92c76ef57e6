// Package bootfiles predicts which files a node reads until it is Ready, from the image's content alone.
// It follows the enabled units to their programs, and those to their libraries. A wrong guess costs only time.
package bootfiles

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// Files are paths without symlinks, in about the order of their use. A directory stands for all that is in it.
type Files struct {
	// Init is systemd with its libraries, and System the rest of the boot.
	Init, System []string
	// Images are the directories of the unpacked container images.
	Images []string
}

// largeProgram is the size from which a program waits behind the small ones, of which the boot needs many first.
const largeProgram = 8 << 20

// These lists have what no unit names. An image need not have any of it, and * stands for any one name.
var (
	earlyData = []string{
		"/etc", "/usr/lib/systemd/system", "/usr/lib/systemd/system-generators", "/usr/lib/modules/*/modules.*.bin",
		"/usr/local/lib/systemd", "/usr/lib/udev/rules.d", "/usr/lib/udev/*_id", "/usr/lib/*.d", "/usr/lib/systemd/*.d", "/usr/lib/systemd/network",
		"/usr/lib/systemd/catalog", "/usr/lib/locale/C.utf8", "/usr/lib/*/gconv/gconv-modules*", "/etc/localtime", "/usr/share/dbus-1",
	}
	earlyPrograms = []string{"/usr/lib/systemd/systemd-executor", "sh", "modprobe", "mount"}
	// nodePrograms are the agent, and what it, containerd, kubelet and the units' scripts run.
	nodePrograms = []string{
		paths.Agent, "systemctl", "networkctl", "resolvectl", "busctl", "dbus-broker", "ssh-keygen", "bash", "grep", "blkid", "umount", "ip", "nft",
		"containerd", "containerd-shim-runc-v2", "runc", "kubelet", "iptables", "apparmor_parser",
	}
	nodeData = []string{
		path.Dir(manifests.ManifestPath), "/usr/lib/modules/*/kernel/net", "/usr/lib/*/xtables", "/usr/lib/udev/hwdb.bin", imagestore.Root + "/*/*.db",
	}
	// late is needed by some nodes only, or by the first pod.
	late = []string{
		"/usr/lib/modules", paths.CNIBinDir + "/loopback", paths.CNIBinDir + "/bridge", paths.CNIBinDir + "/host-local", paths.CNIBinDir + "/portmap",
		"/usr/bin/kubeadm", paths.CredentialProviderDir, paths.KubernetesDir + "/*/kubelet",
	}
)

// finder collects files, each once.
type finder struct {
	view        *tree.View
	libraryDirs []string

	found, large []string
	// optional are libraries that a program may load while it runs.
	optional  []string
	seen      map[string]bool
	seenUnits map[string]bool
	err       error
}

// Find returns the files of a root.
func Find(view *tree.View) (Files, error) {
	f := &finder{view: view, seen: map[string]bool{}, seenUnits: map[string]bool{}}
	f.libraryDirs = append(f.glob("/usr/lib/*-linux-gnu"), "/usr/local/lib", "/usr/lib")

	f.addProgram("/usr/lib/systemd/systemd")
	init := f.take()

	f.addData(earlyData)
	for _, name := range slices.Concat(earlyPrograms, f.optional) {
		f.addProgram(name)
	}
	f.addUnit("sysinit.target")
	for _, name := range nodePrograms {
		f.addProgram(name)
	}
	f.addUnit("default.target")
	f.addData(nodeData)
	f.found = f.take()
	f.addData(late)
	return Files{Init: init, System: f.take(), Images: f.glob(imagestore.Root + "/*/snapshots")}, f.err
}

// take returns what was added since the last call.
func (f *finder) take() []string {
	all := slices.Concat(f.found, f.large)
	f.found, f.large = nil, nil
	return all
}

// unseen returns what p leads to, unless that is nothing or was returned before.
func (f *finder) unseen(p string) *tree.Entry {
	e := f.view.Stat(p)
	if e == nil || f.seen[e.Path] {
		return nil
	}
	f.seen[e.Path] = true
	return e
}

func (f *finder) addData(patterns []string) {
	for _, pattern := range patterns {
		for _, p := range f.glob(pattern) {
			if e := f.unseen(p); e != nil {
				f.found = append(f.found, e.Path)
			}
		}
	}
}

// glob returns the paths that match, with their symlinks resolved.
func (f *finder) glob(pattern string) []string {
	matches := []string{"/"}
	for name := range strings.SplitSeq(pattern[1:], "/") {
		var next []string
		for _, dir := range matches {
			for _, p := range f.matchIn(dir, name) {
				if e := f.view.Stat(p); e != nil {
					next = append(next, e.Path)
				}
			}
		}
		matches = next
	}
	return matches
}

func (f *finder) matchIn(dir, pattern string) (matches []string) {
	if !strings.Contains(pattern, "*") {
		return []string{path.Join(dir, pattern)}
	}
	for _, e := range f.view.ReadDir(dir) {
		if ok, _ := path.Match(pattern, path.Base(e.Path)); ok {
			matches = append(matches, e.Path)
		}
	}
	return matches
}

// search returns the first of dirs' files of a name, or "". An absolute name is returned as it is.
func (f *finder) search(name string, dirs []string) string {
	if path.IsAbs(name) {
		return name
	}
	for _, dir := range dirs {
		if p := path.Join(dir, name); f.view.Lstat(p) != nil {
			return p
		}
	}
	return ""
}

// fail keeps the first error. Going on without a file would make two builds differ.
func (f *finder) fail(err error) { f.err = cmp.Or(f.err, err) }
