package layers

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/ignore"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// fileEntry is an entry of the recipe's files, or of a feature's.
type fileEntry struct {
	manifests.File
	field     string
	ofFeature bool
}

// fileEntries lists the features' last. They replace nothing, so that removing one leaves the image whole.
func (b *baker) fileEntries() (all []fileEntry) {
	for i, f := range b.recipe.Files {
		all = append(all, fileEntry{File: f, field: fmt.Sprintf("files[%d]", i)})
	}
	for _, name := range b.featureNames() {
		for i, f := range b.recipe.Features[name].Files {
			all = append(all, fileEntry{File: f, field: featureField(name, "files", i), ofFeature: true})
		}
	}
	return all
}

func (f fileEntry) download() download {
	return download{name: f.Path, part: "files", field: f.field, Download: f.Download}
}

// fileStep makes a layer of one entry, so that changing it disturbs no other.
func (b *baker) fileStep(f fileEntry) step {
	return step{f.field, func(ctx context.Context, _ stack) (*layer, error) {
		source, hit, err := b.fileSource(ctx, f)
		if err != nil {
			return nil, err
		}
		t, unused, err := place(source, f.File)
		if err != nil {
			return nil, b.recipe.Errorf(f.field, "%w", err)
		}
		if len(unused) > 0 {
			return nil, b.recipe.Errorf(yamldoc.Key(f.field+".rewriteRegistry", unused[0]),
				"no image reference in the files starts with %s; spell it as they do, or remove this rule", unused[0])
		}
		if err := cmp.Or(checkRecipeLayer(t), checkNotMounted(t)); err != nil {
			return nil, b.recipe.Errorf(f.field, "%w", err)
		}
		return &layer{trees: []*tree.Tree{t}, replaces: !f.ofFeature, changeable: len(f.URLs) == 0, cached: hit}, nil
	}}
}

// loneFile is the name that a single file has in a source tree, and isLone the note that says so.
const (
	loneFile = "/file"
	isLone   = "lone"
)

// fileSource returns the content of an entry, not yet in its place.
func (b *baker) fileSource(ctx context.Context, f fileEntry) (t *tree.Tree, hit bool, err error) {
	exclude, err := ignore.Parse(f.Exclude...)
	switch {
	case err != nil:
		return nil, false, b.recipe.Errorf(f.field+".exclude", "%w", err)
	case f.From != "":
		return b.localSource(ctx, f, exclude)
	case f.Content != nil:
		t, err = treeOf(tree.NewFile(loneFile, 0o644, []byte(*f.Content)))
	case f.Extract:
		if t, hit, err = b.fromDownload(ctx, f.download(), unpackVersion, unpack); err != nil {
			return nil, false, err
		}
		return without(t, exclude), hit, nil
	default:
		t, hit, err = b.fromDownload(ctx, f.download(), "file", asFile(loneFile, 0o644))
	}
	if err != nil {
		return nil, false, err
	}
	t.Note = []byte(isLone)
	return t, hit, nil
}

// place gives a source the path, mode, owner and registries that the recipe asks for.
// unused are the old registries that it does not name.
func place(source *tree.Tree, f manifests.File) (t *tree.Tree, unused []string, err error) {
	t = &tree.Tree{Entries: slices.Clone(source.Entries)}
	user, group, _ := strings.Cut(f.Owner, ":")
	mode, hasMode := f.Perm()
	for i := range t.Entries {
		e := &t.Entries[i]
		e.UID, e.User = account(user)
		e.GID, e.Group = account(group)
		if e.Type == tree.File && hasMode {
			e.Mode = mode
		}
		if readers := mode & 0o444; e.Type == tree.Dir && hasMode {
			e.Mode |= readers | readers>>2
		}
	}
	if unused, err = rewriteRegistries(t.Entries, f.RewriteRegistry); err != nil {
		return nil, nil, err
	}
	if string(source.Note) != isLone {
		return t.Under(f.Path), unused, nil
	}
	file := t.Entries[1]
	file.Path = path.Clean(f.Path)
	t, err = treeOf(file)
	return t, unused, err
}

// account reads a user or group, which is a number or else a name for the merge to look up.
func account(s string) (id uint32, name string) {
	if n, err := strconv.ParseUint(s, 10, 32); err == nil {
		return uint32(n), ""
	}
	return 0, s
}
