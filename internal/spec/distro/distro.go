// Package distro is the table of distribution releases. Everything that differs between them is a field of Release.
package distro

import (
	"cmp"
	"embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/arch"
)

// Release is one release of a distribution that uses apt and dpkg.
type Release struct {
	// Distro and Name are the recipe's base.distro and base.release.
	Distro, Name string
	// Version is the release's number, by which scanners know it. Debian testing has that of the release which it will become.
	Version string
	// Ecosystem is the release's name in OSV's advisories.
	Ecosystem string

	// Main and Security are the distribution's archives. A release without security updates has no suites in Security.
	Main, Security Archive
	// Ports takes the place of both for some architectures.
	Ports Ports
	// Components are those of the archives that a recipe gets by default.
	Components []string
	// SecuritySuffix turns the URL of a mirror of Main into the usual URL of its mirror of Security.
	SecuritySuffix string
	// Snapshot is the URL of a service like snapshot.debian.org, which keeps the packages that have left the archives.
	// It is empty if the distribution has none.
	Snapshot string
	// HostSuites identify this distribution's mirror among the build host's apt sources, whichever release the host runs.
	HostSuites []string
	// KeyFiles are the archives' public keys, in the directory keys. They are embedded because a build host may lack them.
	KeyFiles []string
	// KeyringPath and SourcesPath are where the image's own apt finds those keys and its sources.
	KeyringPath, SourcesPath string

	// Base is the node's root file system, and Mounter the root in which the mounter runs mount.
	Base, Mounter System
	// BundlePackages are what kubelet, kube-proxy and the agent run. A bundle installs them from the machine's own archive.
	BundlePackages []string
	Kernel         Kernel
	Runtime        Runtime
	// Emulator is QEMU's static emulator of Linux programs. ARCH in its path stands for what "uname -m" prints.
	Emulator Binary

	// Overlays name directories in layers/internal/debian/overlays.d, whose files go over those that every image has.
	Overlays []string
	// EnabledUnits are units that a node needs and the distribution leaves disabled.
	EnabledUnits []string
	// MaskedUnits upgrade, prompt or scan on their own, which a node should not do. A recipe can enable them.
	MaskedUnits []string
}

// Archive is one of a distribution's apt repositories.
type Archive struct {
	// Name identifies it in a lock, whichever mirror served it.
	Name string
	// URL is the public address, which the image's own apt gets.
	URL string
	// MirrorEnv is the environment variable that names a mirror of it.
	MirrorEnv string
	Suites    []string
}

// Ports is an archive for the architectures that the main one lacks. It has the same suites, and the security ones.
type Ports struct {
	Archs []string
	URL   string
	// Suffix turns the URL of a mirror of the main archive into the usual URL of its mirror of this one.
	Suffix string
}

// System is a root file system to make from packages.
type System struct {
	// Packages are installed without the recipe asking for them. No digest in a lock covers this list, so a release of
	// nodebake may add to it: an older lock then gains just the new packages, or builds without them if it may not change.
	// A node must therefore work without any package that is added here.
	Packages []string
	// Placeholder is a package that others depend on and that the system does without. An empty package provides it.
	Placeholder string
	// Independent are those of Packages whose scripts are slow, and have nothing to do with the other packages.
	// A build installs them beside the others.
	Independent []string
}

// Kernel says how a release packages its kernels.
type Kernel struct {
	// Default is the package of a recipe that names none. ARCH stands for the architecture.
	Default string
	// ImagePrefix starts the name of a kernel's package. A flavour or a kernel version follows it.
	ImagePrefix string
	// TiedPrefixes replace ImagePrefix in the names of packages that must have the kernel's version although no dependency
	// says so. For example, a module that is built with another kernel's headers does not load.
	TiedPrefixes []string
	// Source is the source package that the kernel's advisories name. That of a signed kernel starts with SignedSource.
	Source, SignedSource string
}

// Unsigned returns the source package that has the code of a signed kernel's source, which holds only signatures.
// For example, that is linux for linux-signed-amd64, and linux-aws for linux-signed-aws.
func (k Kernel) Unsigned(source string) (_ string, isSigned bool) {
	variant, ok := strings.CutPrefix(source, k.SignedSource)
	if !ok || variant != "" && variant[0] != '-' {
		return "", false
	}
	for _, a := range arch.All {
		variant = strings.TrimSuffix(variant, "-"+a.Name)
	}
	return k.Source + variant, true
}

// Package returns the default kernel of an architecture.
func (k Kernel) Package(arch string) string { return strings.ReplaceAll(k.Default, "ARCH", arch) }

// Runtime is the container runtime that a release packages.
type Runtime struct {
	// CNI's path is that of the plugin "bridge". The other plugins are in the same directory.
	Containerd, Runc, CNI Binary
	// LastKubernetesMinor is the last Kubernetes 1.x that supports ContainerdVersion.
	ContainerdVersion   string
	LastKubernetesMinor int
}

// Binary is an executable file and the package that installs it.
type Binary struct{ Package, Path string }

// Default returns the release of a recipe that names none.
func Default() Release { return Releases[0] }

// Distros lists the distributions.
func Distros() (names []string) {
	for _, r := range Releases {
		names = append(names, r.Distro)
	}
	return slices.Compact(names)
}

// Names lists the releases of a distribution, or those of all if it is not in the table.
func Names(distro string) (names []string) {
	known := slices.Contains(Distros(), distro)
	for _, r := range Releases {
		if r.Distro == distro || !known {
			names = append(names, r.Name)
		}
	}
	return names
}

// Find returns the first release with a distribution and a name. Either may be empty, and then matches any.
func Find(distro, name string) (Release, bool) {
	for _, r := range Releases {
		if cmp.Or(distro, r.Distro) == r.Distro && cmp.Or(name, r.Name) == r.Name {
			return r, true
		}
	}
	return Release{}, false
}

// Lookup returns a distribution's release.
func Lookup(distro, name string) (Release, error) {
	for _, r := range Releases {
		if r.Distro == distro && r.Name == name {
			return r, nil
		}
	}
	return Release{}, fmt.Errorf("%s %s is not a supported release", distro, name)
}

// OfSources returns the release of a lock's package lists, each "REPOSITORY SUITE COMPONENT".
// A lock without them is from a time when there was only one release.
func OfSources(lists []string) (Release, error) {
	if len(lists) == 0 {
		return Lookup("debian", "trixie")
	}
	for _, r := range Releases {
		prefix := r.Main.Name + " " + r.Main.Suites[0] + " "
		if slices.ContainsFunc(lists, func(list string) bool { return strings.HasPrefix(list, prefix) }) {
			return r, nil
		}
	}
	return Release{}, fmt.Errorf("its packages are from %s, which is not a supported release", lists[0])
}

// HasArchive reports whether a repository in a lock is one of the distribution's own.
func (r Release) HasArchive(name string) bool {
	return name != "" && (name == r.Main.Name || name == r.Security.Name)
}

//go:embed keys/*.asc
var keys embed.FS

// Keyring returns the archives' public keys as one armored file.
func (r Release) Keyring() ([]byte, error) {
	var keyring []byte
	for _, name := range r.KeyFiles {
		key, err := keys.ReadFile(path.Join("keys", name))
		if err != nil {
			return nil, fmt.Errorf("read the keys of %s %s: %w", r.Distro, r.Name, err)
		}
		keyring = append(keyring, key...)
	}
	return keyring, nil
}
