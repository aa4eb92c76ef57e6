package imagestore

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// snapshot is a layer at its place in a chain. The same layer over other parents is another snapshot.
type snapshot struct {
	id      uint64
	chainID digest.Digest
	parent  *snapshot
	layer   oci.Layer
	name    string

	// done is closed once the fields below are set.
	done         chan struct{}
	view         func() (*tree.View, error)
	inodes, size int64
}

// finish takes the layer's entries at their place in the store, under dir, so that no second copy of them is kept.
func (s *snapshot) finish(entries []tree.Entry, dir string) {
	s.view = sync.OnceValues(func() (*tree.View, error) {
		t := &tree.Tree{Entries: slices.Clone(entries)}
		for i := range t.Entries {
			t.Entries[i].Path = cmp.Or(t.Entries[i].Path[len(dir):], "/")
		}
		return tree.Stack(tree.Layer{Name: s.name, Tree: t})
	})
	// kubelet learns from these how full the image file system is.
	seen := map[uint32]bool{}
	for i := range entries {
		e := &entries[i]
		if e.LinkID != 0 && seen[e.LinkID] {
			continue
		}
		seen[e.LinkID] = true
		s.inodes++
		s.size += (e.Size + tree.BlockSize - 1) / tree.BlockSize * tree.BlockSize
		for _, hole := range e.Data.Holes {
			s.size -= hole.Length
		}
		if e.Type == tree.Dir {
			s.size += tree.BlockSize
		}
	}
	close(s.done)
}

// inherit gives the directories that the layer's archive left out the attributes
// that they have below. overlayfs shows a directory's topmost copy, so a layer
// with only tmp/x would otherwise take the sticky bit off /tmp.
func (s *snapshot) inherit(ctx context.Context, b *tree.Builder) error {
	var missing []*tree.Entry
	b.Walk(func(e *tree.Entry) {
		if e.Implied && e.Path != "/" {
			missing = append(missing, e)
		}
		e.Implied = false
	})
	for _, e := range missing {
		lower, err := s.parent.dir(ctx, e.Path)
		if err != nil {
			return err
		}
		if lower == nil {
			continue
		}
		opaque := isOpaque(e)
		e.Mode, e.UID, e.GID, e.ModTime = lower.Mode, lower.UID, lower.GID, lower.ModTime
		e.Xattrs = slices.DeleteFunc(slices.Clone(lower.Xattrs), func(x tree.Xattr) bool { return x.Name == opaqueXattr })
		if opaque {
			setOpaque(e)
		}
	}
	return nil
}

// directory finds p in s or the nearest snapshot below, unless it has been deleted
// or replaced. Like containerd, it follows symlinks within one layer only.
func (s *snapshot) dir(ctx context.Context, p string) (*tree.Entry, error) {
	for ; s != nil; s = s.parent {
		select {
		case <-s.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		view, err := s.view()
		if err != nil {
			return nil, err
		}
		nearest := p
		for view.Stat(nearest) == nil {
			nearest = path.Dir(nearest)
		}
		if e := view.Stat(nearest); e.Type != tree.Dir {
			return nil, nil
		} else if nearest == p {
			return e, nil
		}
	}
	return nil, nil
}
