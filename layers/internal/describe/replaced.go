package describe

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/layers/internal/containerdcheck"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/manifests"
)

// markReplaced removes the version of each package and component in a manifest if the user has replaced its binary.
func markReplaced(ctx context.Context, c *cache.Cache, m *manifests.Manifest, stack layer.Stack, view *tree.View) error {
	r := replacements{cache: c, view: view, written: map[string]bool{}}
	for e := range stack.Only(layer.UserKinds...).Entries() {
		if e.Type == tree.Symlink || e.Type == tree.File && isBinary(e) {
			r.written[path.Base(e.Path)] = true
		}
	}
	if len(r.written) == 0 {
		return nil
	}
	listed := m.Components // in the order of the layers
	for _, l := range stack {
		for i, own := range l.Components {
			if err := r.markComponent(ctx, &listed[i], l, own); err != nil {
				return err
			}
		}
		listed = listed[len(l.Components):]
	}
	return errors.Join(r.markPackages(ctx, m.Packages, ""), r.markPackages(ctx, m.MounterPackages, paths.MounterRoot))
}

// replacements compares the merged files with what the layers and packages brought.
type replacements struct {
	cache *cache.Cache
	view  *tree.View
	// written has the base names of the binaries that the user's layers wrote. No other needs checking.
	written map[string]bool
}

// binaryPath matches what holds code whatever its mode: commands, libraries, kernels and their modules.
var binaryPath = regexp.MustCompile(`/(s?bin|libexec)/|\.(so|ko|efi|efi\.stub)(\.[^/]*)?$|^/boot/vmlinu`)

func isBinary(e *tree.Entry) bool {
	return e != nil && !mtree.IsBelow(e.Path, "/etc") && (isExecutable(e) || binaryPath.MatchString(e.Path))
}

func isExecutable(e *tree.Entry) bool { return e != nil && e.Type == tree.File && e.Mode&0o111 != 0 }

// markPackages marks the packages under root that have a binary which is not as they shipped it.
// It goes by dpkg's own checksums, so a package that a script upgraded does not count.
func (r replacements) markPackages(ctx context.Context, packages []manifests.Package, root string) error {
	db := debian.Database{View: r.view, Root: root}
	diversions := db.Diversions()
	for i, p := range packages {
		var replaced []string
		for _, shipped := range db.Checksums(p.Name, p.Arch) {
			if !r.written[path.Base(shipped.Path)] {
				continue
			}
			if d, diverted := diversions[shipped.Path]; diverted && d.Owner != p.Name {
				shipped.Path = d.To
			}
			entry, target := r.view.Lstat(root+shipped.Path), r.view.Stat(root+shipped.Path)
			if !isBinary(entry) && !isBinary(target) {
				continue
			}
			sum, err := r.md5Of(ctx, target)
			if err != nil {
				return err
			}
			if sum != shipped.MD5 {
				replaced = append(replaced, entry.Path)
			}
		}
		if len(replaced) > 0 {
			packages[i] = manifests.Package{
				Name: p.Name, Version: manifests.VersionUnknown, Arch: p.Arch, Source: p.Source, Replaced: replaced,
			}
		}
	}
	return nil
}

// markComponent makes listed describe the binary that a node runs for one of a layer's components.
func (r replacements) markComponent(ctx context.Context, listed *manifests.Component, l *layer.Layer, own layer.Component) error {
	if listed.SHA256 == "" { // a bundle's install finds it on the machine
		return nil
	}
	listed.Path = r.effectivePath(own)
	file := r.view.Stat(listed.Path)
	listed.SHA256 = digest(file)
	original, err := r.isOriginal(ctx, file, l, own)
	if !original {
		listed.Version = manifests.VersionUnknown
	}
	return err
}

// isOriginal reports whether file is the one that a component's layer or package brought.
func (r replacements) isOriginal(ctx context.Context, file *tree.Entry, l *layer.Layer, c layer.Component) (bool, error) {
	if c.Package == "" {
		return slices.ContainsFunc(l.Trees, func(t *tree.Tree) bool {
			return slices.ContainsFunc(t.Entries, func(e tree.Entry) bool { return e.SHA256 == file.SHA256 })
		}), nil
	}
	if !r.written[path.Base(c.Path)] {
		return true, nil
	}
	sum, err := r.md5Of(ctx, file)
	return slices.Contains(debian.Database{View: r.view}.Checksums(c.Package, ""), debian.Checksum{Path: c.Path, MD5: sum}), err
}

// effectivePath returns a component's path, unless a node finds a different binary of the same name first.
func (r replacements) effectivePath(c layer.Component) string {
	found := c.Path
	canRun := func(name string) bool { return isExecutable(r.view.Stat(name)) }
	switch c.Name {
	case "containerd":
		found = containerdcheck.FindDaemon(canRun)
	case "runc":
		found = containerd.FindBinary(c.Name, canRun)
	case "cni-plugins":
		found = path.Join(paths.CNIBinDir, path.Base(c.Path))
	}
	own, first := r.view.Stat(c.Path), r.view.Stat(found)
	if !isExecutable(first) || own != nil && own.SHA256 == first.SHA256 {
		return c.Path
	}
	return found
}

// md5Of returns "" for anything but a file. The cache keeps the checksum of a large one, which would slow every rebuild.
func (r replacements) md5Of(ctx context.Context, e *tree.Entry) (string, error) {
	if e == nil || e.Type != tree.File {
		return "", nil
	}
	if e.Size < 4<<20 {
		return readMD5(e)
	}
	t, _, err := tree.Cached(ctx, r.cache, cache.Key("md5", e.SHA256), func(out *tree.Builder) error {
		sum, err := readMD5(e)
		out.Note = []byte(sum)
		return err
	})
	if err != nil {
		return "", err
	}
	return string(t.Note), nil
}

func readMD5(e *tree.Entry) (string, error) {
	content, err := e.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	sum := md5.New()
	_, err = io.Copy(sum, content)
	return hex.EncodeToString(sum.Sum(nil)), err
}
