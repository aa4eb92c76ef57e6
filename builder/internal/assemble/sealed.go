package assemble

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/verity"
	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/sealed"
)

// sealedRootStep is the step by which a sealed root grows. It is large because each step moves the state partition.
const sealedRootStep = 128 * mib

// sealedRoot is a read-only root file system that dm-verity protects.
type sealedRoot struct {
	fs    *ext4.Layout
	cache *cache.Cache
}

// planSealed splits the files between the sealed root and the state file system.
func planSealed(groups []tree.Group, c *cache.Cache) (root *sealedRoot, state *ext4.Layout, err error) {
	inState := func(path string) bool { return paths.Within(path, sealed.StateMount) }
	inRoot := func(path string) bool { return !inState(path) || path == sealed.StateMount }
	fs, err := ext4.Plan(filter(groups, inRoot))
	if err != nil {
		return nil, nil, err
	}
	state, err = ext4.PlanUnder(sealed.StateMount, filter(groups, inState))
	return &sealedRoot{fs, c}, state, err
}

// filter returns the entries that keep accepts, and drops the groups that have none.
func filter(groups []tree.Group, keep func(path string) bool) []tree.Group {
	var filtered []tree.Group
	for _, g := range groups {
		var entries []*tree.Entry
		for _, e := range g.Entries {
			if keep(e.Path) {
				entries = append(entries, e)
			}
		}
		if entries != nil {
			filtered = append(filtered, tree.Group{Name: g.Name, Entries: entries})
		}
	}
	return filtered
}

// partitions returns the sizes of the root and hash partitions, which are 0 for a nil root.
func (r *sealedRoot) partitions() disk.Verified {
	if r == nil {
		return disk.Verified{}
	}
	size := roundUp(r.fs.MinSize(), sealedRootStep)
	return disk.Verified{RootSize: size, HashSize: roundUp(verity.Size(size), mib)}
}

// write writes the root and its hash tree, and returns the root hash.
func (r *sealedRoot) write(
	ctx context.Context, to target, l disk.Layout, o ext4.Options, imageName string, advance func(int64),
) (rootHash [32]byte, err error) {
	var memo storedMemo
	var loading errgroup.Group
	loading.Go(func() error { return memo.load(r.cache, imageName) })
	writeErr := r.fs.Write(ctx, to.writer, l.RootOffset, l.RootSize, o, advance)
	if err := cmp.Or(writeErr, loading.Wait()); err != nil {
		return rootHash, err
	}
	file, err := to.readBack(ctx, l.RootOffset, l.RootSize)
	if err != nil {
		return rootHash, err
	}
	written, err := format.FromFile(file)
	if err != nil {
		return rootHash, err
	}
	hashes, rootHash, err := verity.Tree(ctx, io.NewSectionReader(written, l.RootOffset, l.RootSize), memo.Memo)
	if err != nil {
		return rootHash, err
	}
	r.cache.Go(memo.save)
	if _, err := to.writer.WriteAt(hashes, l.HashOffset); err != nil {
		return rootHash, fmt.Errorf("write the root's hash tree: %w", err)
	}
	return rootHash, nil
}

// storedMemo holds the cached block hashes for one image name. Losing it costs only time.
type storedMemo struct {
	*verity.Memo
	path string
}

func (m *storedMemo) load(c *cache.Cache, imageName string) error {
	path, err := c.Use(cache.Stamps, cache.Key("verity memo 1", imageName))
	if err != nil {
		return err
	}
	stored, _ := os.ReadFile(path)
	m.Memo, m.path = verity.LoadMemo(stored), path
	if len(stored) > 0 && m.Empty() {
		c.LogCorrupt(path, cache.ErrChecksum)
	}
	return nil
}

func (m *storedMemo) save() {
	if os.MkdirAll(filepath.Dir(m.path), 0o700) == nil {
		_ = atomicfile.Write(m.path, m.Bytes(), 0o600)
	}
}
