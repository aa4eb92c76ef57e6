package layers

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/manifests"
)

const aptSourcesPath = "/etc/apt/sources.list.d/debian.sources"

// baseSystem is the operating system that every node has.
func (b *baker) baseSystem() system {
	// The kernel's package asks for an initramfs generator, and the initramfs is ours.
	return system{packages: slices.Concat(builtIn.packages, b.runtimePackages()), provided: "linux-initramfs-tool"}
}

// runtimePackages are the parts of the runtime that come from the distribution.
func (b *baker) runtimePackages() (packages []string) {
	for _, p := range []struct{ choice, name string }{
		{b.lock.Runtime.Containerd, "containerd"},
		{b.lock.Runtime.Runc, "runc"},
		{b.lock.Runtime.CNI, cniPackage},
	} {
		if p.choice == manifests.VersionDistro {
			packages = append(packages, p.name)
		}
	}
	return packages
}

// base is the distribution's packages, installed by its own dpkg, and our configuration of them.
func (b *baker) base(ctx context.Context, _ stack) (*layer, error) {
	debs, err := b.debFiles(ctx)
	if err != nil {
		return nil, err
	}
	installed, hit, err := b.install(ctx, b.baseSystem(), b.lock.Base.Packages, debs)
	if err != nil {
		return nil, fmt.Errorf("base: %w", err)
	}
	// base.d replaces the chrony.conf that the package installs.
	l := &layer{trees: []*tree.Tree{installed}, cached: hit, replaces: true}
	for _, d := range debs {
		l.debs = append(l.debs, d.Package)
	}
	sources, keys := sourcesList(b.imageSources(ctx))
	return l.with(append(append(assetFiles("base.d"), keys...), tree.NewFile(aptSourcesPath, 0o644, sources))...)
}

// imageSources are those of the image's own apt. They must not depend on the build host, so they name Debian's own servers and no password.
func (b *baker) imageSources(ctx context.Context) []apt.Source {
	conf := b.aptConf
	conf.Mirror = "http://ftp.debian.org/debian"
	sources := conf.Sources(ctx)
	for i, s := range sources {
		sources[i].URL = apt.PublicURL(s.URL)
		if s.Name == apt.DebianSecurity {
			sources[i].URL = "http://security.debian.org/debian-security"
		}
	}
	return sources
}

// sourcesList returns the list for an apt in the image, and the key files that it names.
func sourcesList(sources []apt.Source) (list []byte, keys []tree.Entry) {
	paths := make([]string, len(sources))
	for i, s := range sources {
		paths[i] = "/usr/share/keyrings/debian-archive-keyring.gpg"
		if s.Key != nil {
			paths[i] = fmt.Sprintf("/etc/apt/keyrings/nodebake-%d%s", len(keys), apt.KeyExtension(s.Key))
			keys = append(keys, tree.NewFile(paths[i], 0o644, s.Key))
		}
	}
	return apt.SourcesList(sources, func(i int) string { return paths[i] }), keys
}
