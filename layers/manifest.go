package layers

import (
	"context"
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/installlog"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/manifests"
)

const dpkgStatusPath = "/var/lib/dpkg/status"

// manifestStep writes the manifest last and from the merged files themselves, so
// that it is true even where the recipe's files or scripts replaced something.
func (b *baker) manifestStep() step {
	return step{"manifest", func(ctx context.Context, below stack) (*layer, error) {
		var err error
		if b.manifest, err = b.describe(ctx, below); err != nil {
			return nil, err
		}
		document, err := b.manifest.Marshal()
		if err != nil {
			return nil, err
		}
		return (&layer{changeable: true}).with(append(updateStamps(below),
			tree.NewFile(manifests.ManifestPath, 0o644, document),
			tree.NewFile(paths.FileList, fileListMode, nil), // recordFiles completes both
			tree.NewFile(manifests.InstallCompletePath, 0o644, installlog.Text(b.manifest)),
		)...)
	}}
}

func (b *baker) describe(ctx context.Context, s stack) (*manifests.Manifest, error) {
	view, err := s.view()
	if err != nil {
		return nil, err
	}
	if err := b.checkBoots(view); err != nil {
		return nil, err
	}
	base := b.recipe.Base
	m := &manifests.Manifest{
		APIVersion: manifests.APIVersion, Kind: manifests.KindManifest, Name: b.recipe.Name, Nodebake: version.Release(),
		Distro: base.Distro, Release: base.Release, Arch: base.Arch, KernelArgs: base.KernelArgs, Kubernetes: b.kubernetesVersions(),
		Sealed:          b.sealedInfo(),
		Packages:        installedPackages(view, "", b.lock.Base),
		MounterPackages: installedPackages(view, paths.MounterRoot, b.lock.Mounter),
	}
	if m.Kernel, err = b.kernelVersion(view); err != nil {
		return nil, err
	}
	for _, l := range s {
		m.Layers = append(m.Layers, manifests.ManifestLayer{Name: l.name, SHA256: l.digest, Size: l.size()})
		m.Images = append(m.Images, l.images...)
		for _, c := range l.components {
			file := view.Stat(c.path)
			if file == nil || file.Type != tree.File {
				return nil, fmt.Errorf("%s is missing from the image: there is no file %s", c.name, c.path)
			}
			if i := slices.IndexFunc(m.Packages, func(p manifests.Package) bool { return p.Name == c.fromPackage }); i >= 0 {
				c.version = m.Packages[i].Version
			}
			m.Components = append(m.Components, manifests.Component{Name: c.name, Version: c.version, Path: c.path, SHA256: hex.EncodeToString(file.SHA256[:])})
		}
	}
	if err := markReplaced(ctx, b.cache, m, s, view); err != nil {
		return nil, err
	}
	if m.Features, err = b.bakedFeatures(s, view); err != nil {
		return nil, err
	}
	if m.SandboxImage, err = b.checkContainerd(ctx, view, m.Images); err != nil {
		return nil, err
	}
	// The recipe may have made another image containerd's pause, which no node can do without.
	m.Images[slices.IndexFunc(m.Images, func(i manifests.CachedImage) bool { return i.Ref == m.SandboxImage })].NeededBy = nil
	return m, nil
}

func installedControls(view *tree.View, root string) []apt.Control {
	status, _ := view.ReadFile(root + dpkgStatusPath) // an image need not have the mounter's root
	return slices.DeleteFunc(apt.ParseControl(status), func(c apt.Control) bool {
		// In any other state, such as unpacked or with triggers pending, its files are there.
		return strings.HasSuffix(c.Status, " not-installed") || strings.HasSuffix(c.Status, " config-files")
	})
}

// installedPackages lists what dpkg's database under root holds.
func installedPackages(view *tree.View, root string, locked manifests.LockedPackages) []manifests.Package {
	var packages []manifests.Package
	for _, c := range installedControls(view, root) {
		p := describePackage(c)
		if i := slices.IndexFunc(locked.Packages, func(l manifests.LockedPackage) bool {
			return l.Name == p.Name && l.Version == p.Version && l.Arch == p.Arch
		}); i >= 0 {
			p.SHA256 = locked.Packages[i].SHA256
		}
		packages = append(packages, p)
	}
	return packages
}

func describePackage(c apt.Control) manifests.Package {
	return installlog.WithBuiltUsing(installlog.Package(c.Package, c.Version, c.Architecture, c.Source), c.BuiltUsing, c.StaticBuiltUsing)
}

// kernelVersion returns the kernel to boot: the only one, or else the one that base.kernel stands for.
func (b *baker) kernelVersion(view *tree.View) (string, error) {
	var versions []string
	for _, e := range view.ReadDir("/boot") {
		if v, ok := strings.CutPrefix(path.Base(e.Path), "vmlinuz-"); ok && e.Type == tree.File {
			versions = append(versions, v)
		}
	}
	if len(versions) == 1 {
		return versions[0], nil
	}
	name, _, _ := strings.Cut(b.recipe.Base.Kernel, "=")
	for _, c := range installedControls(view, "") {
		if c.Package != name {
			continue
		}
		for _, m := range regexp.MustCompile(`linux-image-([^\s,|]+)`).FindAllStringSubmatch(name+" "+c.Depends, -1) {
			if v := strings.TrimSuffix(m[1], "-unsigned"); slices.Contains(versions, v) {
				return v, nil
			}
		}
	}
	return "", b.recipe.Errorf("base.kernel", "%s does not say which kernel to boot; /boot has %d %v", name, len(versions), versions)
}
