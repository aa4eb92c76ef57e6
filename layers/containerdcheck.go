package layers

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/manifests"
)

const containerdConfigField = "containerd.config"

// nodeFiles are a view's files as a node will have them.
type nodeFiles struct {
	view *tree.View
	// added are fragments that the agent writes, by path.
	added map[string]string
	// partial means that the machine has files of its own, so a missing file reads as empty.
	partial bool
}

func (f nodeFiles) exists(name string) bool { return f.partial || f.view.Stat(name) != nil }

func (f nodeFiles) ReadFile(name string) ([]byte, error) {
	if text, ok := f.added[name]; ok || f.partial && f.view.Stat(name) == nil {
		return []byte(text), nil
	}
	return f.view.ReadFile(name)
}

func (f nodeFiles) Names(dir string) (names []string) {
	for _, e := range f.view.ReadDir(dir) {
		names = append(names, path.Base(e.Path))
	}
	for name := range f.added {
		if path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return names
}

// checkContainerd returns the sandbox image that containerd will use. It fails if a node could not
// start a pod offline: with no feature on, with any one, or with all.
func (b *baker) checkContainerd(ctx context.Context, view *tree.View, images []manifests.CachedImage) (sandboxImage string, err error) {
	for _, added := range b.featureFragments() {
		files := nodeFiles{view: view, added: added}
		var fragments []containerd.Fragment
		if fragments, sandboxImage, err = b.readContainerdConfig(files, images, sandboxImage); err != nil {
			return "", b.locateFragment(err)
		}
		if err := containerd.Blame(fragments, func(c *containerd.Config) error { return b.tryContainerd(ctx, files, c) }); err != nil {
			return "", b.locateFragment(err)
		}
	}
	return sandboxImage, nil
}

// checkBundledContainerd is checkContainerd for a bundle, which has no system to run containerd on. The install does that.
func (b *baker) checkBundledContainerd(view *tree.View, images []manifests.CachedImage) (sandboxImage string, err error) {
	_, sandboxImage, err = b.readContainerdConfig(nodeFiles{view: view, partial: true}, images, "")
	return sandboxImage, b.locateFragment(err)
}

// featureFragments returns the sets of features' fragments to check, by path. The first is empty.
func (b *baker) featureFragments() []map[string]string {
	sets, all := []map[string]string{nil}, map[string]string{}
	for _, name := range b.featureNames() {
		if text := b.recipe.Features[name].Containerd; text != "" {
			sets = append(sets, map[string]string{containerd.FeaturePath(name): text})
			all[containerd.FeaturePath(name)] = text
		}
	}
	if len(all) > 1 {
		sets = append(sets, all)
	}
	return sets
}

// readContainerdConfig returns the fragments and their sandbox image, after the checks that need no containerd.
// Unless wantImage is empty, that must be the image.
func (b *baker) readContainerdConfig(files nodeFiles, images []manifests.CachedImage, wantImage string) ([]containerd.Fragment, string, error) {
	fragments, err := containerd.Read(files)
	if err != nil {
		return nil, "", err
	}
	// DefaultsPath has nodebake's settings and the recipe's in one. With ours before it, it gets the blame for the recipe's alone.
	stock, err := containerd.Parse(containerd.ConfigPath, stockContainerdConfig(b.sandboxImage()))
	if err != nil {
		return nil, "", err
	}
	fragments = slices.Insert(fragments, 0, stock)
	config := containerd.Merge(fragments...)
	err = config.CheckImage(containerd.Image{Exists: files.exists, CheckSandboxImage: func(name string, needLayers bool) error {
		return b.checkSandboxImage(name, wantImage, images, needLayers)
	}})
	if err != nil {
		return nil, "", err
	}
	if _, err := config.HostsFiles(files); err != nil {
		return nil, "", err
	}
	ref, err := oci.Normalize(config.SandboxImage())
	return fragments, ref, err
}

func (b *baker) checkSandboxImage(name, want string, images []manifests.CachedImage, needLayers bool) error {
	if name == "" {
		return errors.New("it leaves containerd without a sandbox image that is baked")
	}
	ref, err := oci.Normalize(name)
	if want != "" && ref != want {
		return errors.New("a feature cannot change the sandbox image")
	}
	at := slices.IndexFunc(images, func(i manifests.CachedImage) bool { return i.Ref == ref })
	if err != nil || at < 0 {
		return fmt.Errorf("it makes %s containerd's sandbox image, which is not baked; add it to images, or remove the setting", name)
	}
	if !images[at].Pinned {
		return fmt.Errorf("%s is containerd's sandbox image, which every pod needs, so it cannot have pinned: false", ref)
	}
	if !needLayers {
		return nil
	}
	wanted, err := b.wantedImages()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(wanted, func(w wantedImage) bool { return w.Ref == ref && w.KeepLayers }) {
		return fmt.Errorf("add {ref: %s, keepLayers: true} to images, and set keepLayers on the others, so that containerd can unpack them again", ref)
	}
	return nil
}

// locateFragment points a mistake in TOML that the recipe holds at its field.
func (b *baker) locateFragment(err error) error {
	mistake, ok := errors.AsType[*containerd.Error](err)
	if !ok {
		return err
	}
	if mistake.File == containerd.DefaultsPath && b.recipe.Containerd.Config != "" {
		return b.recipe.Errorf(containerdConfigField, "%w", mistake.Err)
	}
	for _, name := range b.featureNames() {
		if mistake.File == containerd.FeaturePath(name) {
			return b.recipe.Errorf("features."+name+".containerd", "%w", mistake.Err)
		}
	}
	return err
}
