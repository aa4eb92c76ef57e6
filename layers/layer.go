package layers

import (
	"bytes"
	"embed"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/manifests"
)

// layer is one part of an image.
type layer struct {
	// trees each get their own place on the disk.
	trees []*tree.Tree
	// replaces allows the layer to replace and delete others' files.
	replaces bool
	// changeable layers go last on the disk, where a change in their size moves little.
	changeable bool
	cached     bool

	// components are what the layer reports to the manifest, which adds their digests.
	components []component
	images     []manifests.CachedImage
	// debs are the packages of the recipe's own .deb files.
	debs []string

	name   string
	digest string
	took   time.Duration
}

// component is a program for the manifest. One that a package installed has the package's version.
type component struct{ name, version, fromPackage, path string }

func (l *layer) size() (size int64) {
	for _, t := range l.trees {
		size += t.Size()
	}
	return size
}

// kind is what a run script's needs call the layer: "files" for "files[2]" and for "features.gpu.files[0]".
func (l *layer) kind() string {
	list, _, _ := strings.Cut(l.name, "[")
	return list[strings.LastIndex(list, ".")+1:]
}

// stack is layers in the order of the merge.
type stack []*layer

func (s stack) layers() []tree.Layer {
	var layers []tree.Layer
	for _, l := range s {
		for _, t := range l.trees {
			layers = append(layers, tree.Layer{Name: l.name, Tree: t, Replace: l.replaces})
		}
	}
	return layers
}

// only returns the layers of some kinds.
func (s stack) only(kinds ...string) stack {
	return slices.DeleteFunc(slices.Clone(s), func(l *layer) bool { return !slices.Contains(kinds, l.kind()) })
}

// view merges the stack so far, without the image store, which no other layer looks into.
func (s stack) view() (*tree.View, error) {
	return tree.Stack(slices.DeleteFunc(slices.Clone(s), func(l *layer) bool { return l.name == "images" }).layers()...)
}

// Each NAME.d folder holds files at their paths in the image.
//
//go:embed all:*.d
var assets embed.FS

// assetFiles returns the files of one such folder. Scripts are executable.
func assetFiles(folder string) []tree.Entry {
	var files []tree.Entry
	_ = fs.WalkDir(assets, folder, func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		content, err := assets.ReadFile(name)
		mode := uint32(0o644)
		if bytes.HasPrefix(content, []byte("#!")) {
			mode = 0o755
		}
		files = append(files, tree.NewFile(strings.TrimPrefix(name, folder), mode, content))
		return err
	})
	return files
}

// treeOf makes a tree of entries that need no room in the cache.
func treeOf(entries ...tree.Entry) (*tree.Tree, error) {
	b := tree.NewBuilder()
	if err := b.AddAll(entries...); err != nil {
		return nil, err
	}
	return b.Tree(), nil
}

// with adds such a tree to the layer.
func (l *layer) with(entries ...tree.Entry) (*layer, error) {
	t, err := treeOf(entries...)
	l.trees = append(l.trees, t)
	return l, err
}

// allHit reports whether a layer had parts that can be cached, and all were.
func allHit(hits []bool) bool { return len(hits) > 0 && !slices.Contains(hits, false) }
