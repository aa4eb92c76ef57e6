// Package containerd owns containerd's configuration, for the build and for the node.
//
// containerd's own imports are not enough: 1.7 replaces a plugin's whole section where 2.x merges it, and reads no
// version 3. So every file is converted to version 2, which both read, and merged here key by key.
package containerd

import (
	"path"
	"slices"
)

const (
	// DefaultsPath holds the baked settings with the recipe's. They still apply when ConfigPath has been replaced.
	DefaultsPath = "/usr/share/nodebake/containerd.toml"
	// ConfigPath starts out as a copy of DefaultsPath, for tools to read, edit and replace.
	ConfigPath = "/etc/containerd/config.toml"
	// DropInDir holds fragments, which are merged in the order of their names.
	DropInDir = "/etc/containerd/conf.d"
	// MergedPath is the file that containerd runs with.
	MergedPath = "/etc/containerd/nodebake-merged.toml"
	// MergedLink leads to MergedPath. It is the last file that ConfigPath imports, so that "containerd config dump" shows the
	// merged settings. A node without fragments has none, and there a dump shows an edit of ConfigPath before any restart.
	MergedLink = DropInDir + "/zzz-nodebake-merged.toml"
	// LoginsPath is the fragment with the node config's registry passwords.
	LoginsPath = DropInDir + "/zz-nodebake-credentials.toml"
	// HostsDir has a directory for each registry. containerd reads it on every pull.
	HostsDir = "/etc/containerd/certs.d"

	criPlugin = "io.containerd.grpc.v1.cri"
)

// FeaturePath returns the fragment of a feature that is on.
func FeaturePath(feature string) string {
	return DropInDir + "/zz-nodebake-feature-" + feature + ".toml"
}

// FS is a node's files, or those of an image that is being built. Paths are absolute.
type FS interface {
	ReadFile(name string) ([]byte, error)
	// Names lists a directory, sorted, or nothing if there is none.
	Names(dir string) []string
}

var binDirs = []string{"/opt/containerd/bin", "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"}

// FindBinary returns where systemd and containerd find a binary, or "".
func FindBinary(name string, exists func(path string) bool) string {
	candidates := []string{name}
	if !path.IsAbs(name) {
		candidates = nil
		for _, dir := range binDirs {
			candidates = append(candidates, path.Join(dir, name))
		}
	}
	if i := slices.IndexFunc(candidates, exists); i >= 0 {
		return candidates[i]
	}
	return ""
}
