package layers

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/manifests"
)

// bundlePackages are what kubelet, kube-proxy and the agent run. Debian and Ubuntu name them alike.
func bundlePackages() []string {
	return strings.Fields(`ca-certificates conntrack e2fsprogs ethtool iproute2 iptables kmod nftables socat sudo`)
}

// Bundle gathers the Kubernetes side of a recipe. It installs no base system and runs no script.
func Bundle(ctx context.Context, in bake.Input) (_ *bake.Bundle, err error) {
	b, err := newBaker(in)
	if err != nil {
		return nil, err
	}
	defer func() { err = b.locate(err) }()
	if names := b.featureNames(); len(names) > 0 {
		return nil, b.recipe.Errorf("features."+names[0], "a bundle cannot hold features; move its packages, files and images to the recipe's own, or build a disk")
	}
	if len(b.recipe.Base.KernelArgs) > 0 {
		b.log.Warn(b.recipe.Errorf("base.kernelArgs", "these are not in the bundle, which leaves a machine's boot alone").Error())
	}
	s, err := b.bundleLayers(ctx)
	if err != nil {
		return nil, err
	}
	c := &bundleContent{repositories: b.ownRepositories()}
	if c.view, err = bundleView(s); err != nil {
		return nil, err
	}
	if c.debs, err = b.debFiles(ctx); err != nil {
		return nil, err
	}
	images, err := b.openImages(ctx)
	if err != nil {
		return nil, err
	}
	var cached []manifests.CachedImage
	if c.images, cached, err = imagestore.Archives(images); err != nil {
		return nil, fmt.Errorf("images: %w", err)
	}
	if c.index, err = b.bundleIndex(s, c, cached); err != nil {
		return nil, err
	}
	if err := markReplaced(ctx, b.cache, c.index.Manifest, s, c.view); err != nil {
		return nil, err
	}
	out := &bake.Bundle{Manifest: c.index.Manifest, Inputs: c.inputs(), Size: c.index.FileBytes + c.index.ImageBytes, Write: c.write}
	if out.Contents, err = b.bundleContents(s, c); err != nil {
		return nil, err
	}
	for _, l := range s {
		out.Layers = append(out.Layers, bake.Layer{Name: l.name, Size: l.size(), Took: l.took, Cached: l.cached})
	}
	return out, nil
}

// bundleLayers are those of an image that do not depend on its base, in the same order.
func (b *baker) bundleLayers(ctx context.Context) (stack, error) {
	steps := []step{{"cni", b.cni}}
	if b.recipe.Mounter {
		steps = append(steps, step{"mounter", b.mounter})
	}
	steps = append(steps, step{"containerd", b.containerd}, step{"agent", b.agent}, step{"kubernetes", b.kubernetes},
		step{"bundle", func(context.Context, stack) (*layer, error) { return (&layer{}).with(assetFiles("bundle.d")...) }})
	for _, f := range b.fileEntries() {
		steps = append(steps, b.fileStep(f))
	}
	defer b.expander.release()
	built := make(stack, len(steps))
	return built, eachOf(ctx, steps, func(ctx context.Context, i int, s step) (err error) {
		built[i], err = b.make(ctx, s, nil)
		return err
	})
}

// mergedUsr are the links into /usr that every machine has.
func mergedUsr() []string { return []string{"/bin", "/lib", "/lib64", "/sbin"} }

// bundleView merges over those links, so that /lib/x replaces /usr/lib/x as it does in an image.
func bundleView(s stack) (*tree.View, error) {
	var links []tree.Entry
	for _, name := range mergedUsr() {
		links = append(links, tree.NewSymlink(name, "usr"+name))
	}
	machine, err := (&layer{name: "the machine"}).with(links...)
	if err != nil {
		return nil, err
	}
	return append(stack{machine}, s...).view()
}

// ownRepositories are the files that add the recipe's repositories, but not Debian's, to a machine's apt.
func (b *baker) ownRepositories() (files []tree.Entry) {
	sources := slices.Clone(b.aptConf.Repositories)
	if len(sources) == 0 {
		return nil
	}
	for i, s := range sources {
		sources[i].URL = apt.PublicURL(s.URL)
		files = append(files, tree.NewFile(fmt.Sprintf("/etc/apt/keyrings/nodebake-%d%s", i, apt.KeyExtension(s.Key)), 0o644, s.Key))
	}
	list := apt.SourcesList(sources, func(i int) string { return files[i].Path })
	return append(files, tree.NewFile("/etc/apt/sources.list.d/nodebake.sources", 0o644, list))
}

func (b *baker) bundleIndex(s stack, c *bundleContent, images []manifests.CachedImage) (index bundle.Index, err error) {
	r := b.recipe
	if index.Manifest, err = b.describeBundle(s, c.view, images); err != nil {
		return index, err
	}
	index.Packages = slices.DeleteFunc(slices.Clone(r.Base.Packages), isDebFile)
	for _, name := range append(bundlePackages(), b.runtimePackages()...) {
		pinned := slices.ContainsFunc(index.Packages, func(p string) bool { return strings.HasPrefix(p, name+"=") })
		if !pinned && !slices.ContainsFunc(c.debs, func(d debFile) bool { return d.Package == name }) {
			index.Packages = append(index.Packages, name)
		}
	}
	index.Packages = slices.Compact(slices.Sorted(slices.Values(index.Packages)))
	ours := slices.DeleteFunc(installableUnits("containerd.d", "kubernetes.d", "agent.d"), func(unit string) bool {
		return slices.Contains(r.Units.Mask, unit) || slices.Contains(r.Units.Enable, unit)
	})
	index.Units = manifests.Units{Enable: append(ours, r.Units.Enable...), Mask: r.Units.Mask}
	for _, script := range r.Run {
		index.Run = append(index.Run, scriptText(script))
	}
	index.FileBytes = c.view.Tree().Size()
	for _, archive := range c.images {
		index.ImageBytes += archive.Size()
	}
	return index, nil
}

func (b *baker) describeBundle(s stack, view *tree.View, images []manifests.CachedImage) (m *manifests.Manifest, err error) {
	m = &manifests.Manifest{
		APIVersion: manifests.APIVersion, Kind: manifests.KindManifest, Name: b.recipe.Name, Nodebake: version.Release(),
		Arch: b.recipe.Base.Arch, Kubernetes: b.kubernetesVersions(), Packages: []manifests.Package{}, Images: images,
		MounterPackages: installedPackages(view, paths.MounterRoot, b.lock.Mounter),
	}
	if err := errors.Join(b.noteNeeds(images), b.checkKubernetesLinks(view)); err != nil {
		return nil, err
	}
	for _, l := range s {
		m.Layers = append(m.Layers, manifests.ManifestLayer{Name: l.name, SHA256: l.digest, Size: l.size()})
		for _, c := range l.components {
			out := manifests.Component{Name: c.name, Version: c.version, Path: c.path}
			if file := view.Stat(c.path); c.fromPackage == "" {
				if file == nil || file.Type != tree.File {
					return nil, fmt.Errorf("%s is missing from the bundle: there is no file %s", c.name, c.path)
				}
				out.SHA256 = hex.EncodeToString(file.SHA256[:])
			}
			m.Components = append(m.Components, out)
		}
	}
	if m.SandboxImage, err = b.checkBundledContainerd(view, images); err != nil {
		return nil, err
	}
	images[slices.IndexFunc(images, func(i manifests.CachedImage) bool { return i.Ref == m.SandboxImage })].NeededBy = nil
	return m, nil
}
