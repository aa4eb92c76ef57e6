// Package filesource makes the tree of one entry of a recipe's files, from inline content, a download or the build host.
package filesource

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/ignore"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/extract"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// Reader reads the entries of one recipe.
type Reader struct {
	Recipe    *manifests.Recipe
	Host      hostfiles.Build
	Cache     *cache.Cache
	Downloads *download.Client
}

// source is the content of an entry, not yet at its path.
type source struct {
	tree *tree.Tree
	// single means that the tree holds one file, at singlePath, and not the content of a directory or archive.
	single   bool
	cacheHit bool
}

const singlePath = "/file"

// Read returns an entry's files, with the path, mode, owner and registries that the recipe asks for.
func (r Reader) Read(ctx context.Context, f plan.File) (t *tree.Tree, hit bool, err error) {
	s, err := r.source(ctx, f)
	if err != nil {
		return nil, false, err
	}
	t = &tree.Tree{Entries: slices.Clone(s.tree.Entries)}
	setPermissions(t.Entries, f.File)
	unused, err := rewriteRegistries(t.Entries, f.RewriteRegistry)
	if err != nil {
		return nil, false, r.Recipe.Errorf(f.Field, "%w", err)
	}
	if len(unused) > 0 {
		return nil, false, r.Recipe.Errorf(yamldoc.Key(f.Field+".rewriteRegistry", unused[0]),
			"no image reference in the files starts with %s; spell it as they do, or remove this rule", unused[0])
	}
	if !s.single {
		return t.Under(f.Path), s.cacheHit, nil
	}
	file := t.Entries[1] // the first is the root
	file.Path = path.Clean(f.Path)
	t, err = layer.TreeOf(file)
	if err != nil {
		return nil, false, r.Recipe.Errorf(f.Field, "%w", err)
	}
	return t, s.cacheHit, nil
}

func (r Reader) source(ctx context.Context, f plan.File) (source, error) {
	exclude, err := ignore.Parse(f.Exclude...)
	if err != nil {
		return source{}, r.Recipe.Errorf(f.Field+".exclude", "%w", err)
	}
	switch {
	case f.From != "":
		return r.local(ctx, f, exclude)
	case f.Content != nil:
		t, err := layer.TreeOf(tree.NewFile(singlePath, 0o644, []byte(*f.Content)))
		return source{tree: t, single: true}, err
	case f.Extract:
		t, hit, err := r.Downloads.Tree(ctx, f.Remote(), extract.Archive)
		if err != nil {
			return source{}, err
		}
		return source{tree: without(t, exclude), cacheHit: hit}, nil
	}
	t, hit, err := r.Downloads.Tree(ctx, f.Remote(), extract.File(singlePath, 0o644))
	return source{tree: t, single: true, cacheHit: hit}, err
}

func (r Reader) local(ctx context.Context, f plan.File, exclude ignore.Patterns) (source, error) {
	l := local{Reader: r, path: plan.HostPath(r.Recipe, f.From), exclude: exclude, hasMode: f.Mode != ""}
	s, err := l.read(ctx, f.Extract)
	if errors.Is(err, extract.ErrArchive) {
		return source{}, r.Recipe.Errorf(f.Field, "%w", err)
	}
	if err != nil {
		return source{}, r.Recipe.Errorf(f.Field+".from", "%w", err)
	}
	return s, nil
}

// without returns a tree less what the patterns exclude.
func without(t *tree.Tree, exclude ignore.Patterns) *tree.Tree {
	if len(exclude) == 0 {
		return t
	}
	excluded := map[string]bool{}
	return &tree.Tree{Entries: slices.DeleteFunc(slices.Clone(t.Entries), func(e tree.Entry) bool {
		if e.Path != "/" && (excluded[path.Dir(e.Path)] || exclude.Match(e.Path[1:], e.Type == tree.Dir)) {
			excluded[e.Path] = true
		}
		return excluded[e.Path]
	})}
}

// setPermissions applies an entry's owner and mode. Whoever the mode lets read the files may also enter the directories.
func setPermissions(entries []tree.Entry, f manifests.File) {
	user, group, _ := strings.Cut(f.Owner, ":")
	mode, hasMode := f.Perm()
	readers := mode & 0o444
	for i := range entries {
		e := &entries[i]
		e.UID, e.User = parseOwner(user)
		e.GID, e.Group = parseOwner(group)
		switch {
		case hasMode && e.Type == tree.File:
			e.Mode = mode
		case hasMode && e.Type == tree.Dir:
			e.Mode |= readers | readers>>2
		}
	}
}

// parseOwner parses a user or group, which is a number or else a name for the merge to look up.
func parseOwner(s string) (id uint32, name string) {
	if n, err := strconv.ParseUint(s, 10, 32); err == nil {
		return uint32(n), ""
	}
	return 0, s
}
