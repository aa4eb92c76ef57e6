package builder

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
	export "github.com/nodebake/nodebake/builder/internal/format"
	boot "github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/builder/internal/verity"
	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/sealed"
)

// sealedRootStep is the step by which a sealed root grows. It is large because the state partition moves whenever it does.
const sealedRootStep = 128 * mib

// planSealed parts the files between the verified root and the state partition.
func (img *image) planSealed(groups []tree.Group) (err error) {
	var root, state []tree.Group
	for _, g := range groups {
		var verified, changing []*tree.Entry
		for _, e := range g.Entries {
			inState := sealed.Within(e.Path, sealed.StateMount)
			if inState {
				changing = append(changing, e)
			}
			if !inState || e.Path == sealed.StateMount {
				verified = append(verified, e)
			}
		}
		if verified != nil {
			root = append(root, tree.Group{Name: g.Name, Entries: verified})
		}
		if changing != nil {
			state = append(state, tree.Group{Name: g.Name, Entries: changing})
		}
	}
	if img.verified, err = ext4.Plan(root); err != nil {
		return err
	}
	size := roundUp(img.verified.MinSize(), sealedRootStep)
	img.fixed = disk.Verified{RootSize: size, HashSize: roundUp(verity.Size(size), mib)}
	img.growing, err = ext4.PlanUnder(sealed.StateMount, state)
	return err
}

// writeVerified writes the root and its hash tree, and returns the identifiers and the kernel image that name it.
func (img *image) writeVerified(ctx context.Context, to target, name ext4.Options, advance func(int64)) (disk.IDs, []byte, error) {
	l, ids := img.disk, img.ids
	var memo storedMemo
	var loader errgroup.Group
	loader.Go(func() error { return memo.load(img.cache, img.manifest.Name) })
	if err := cmp.Or(img.verified.Write(ctx, to.file, l.RootOffset, l.RootSize, name, advance), loader.Wait()); err != nil {
		return ids, nil, err
	}
	written, err := to.readBack(ctx, l.RootOffset, l.RootSize)
	if err != nil {
		return ids, nil, err
	}
	sparse, err := export.FromFile(written)
	if err != nil {
		return ids, nil, err
	}
	hashes, rootHash, err := verity.Tree(ctx, io.NewSectionReader(sparse, l.RootOffset, l.RootSize), memo.Memo)
	if err != nil {
		return ids, nil, err
	}
	img.cache.Meanwhile(memo.save)
	if _, err := to.file.WriteAt(hashes, l.HashOffset); err != nil {
		return ids, nil, fmt.Errorf("write the root's hash tree: %w", err)
	}
	ids = ids.Sealed(rootHash)
	uki, err := boot.WithCommandLine(img.uki, boot.CommandLineOf(img.manifest, ids))
	return ids, uki, err
}

// storedMemo is the cache's memo for one image name. Its loss costs only time.
type storedMemo struct {
	*verity.Memo
	file string
}

func (m *storedMemo) load(c *cache.Cache, name string) (err error) {
	if m.file, err = c.Use(cache.Stamps, cache.Key("verity memo 1", name)); err != nil {
		return err
	}
	stored, _ := os.ReadFile(m.file)
	m.Memo = verity.LoadMemo(stored)
	if len(stored) > 0 && m.Empty() {
		c.LogDamage(m.file, cache.ErrChecksum)
	}
	return nil
}

func (m *storedMemo) save() {
	if os.MkdirAll(filepath.Dir(m.file), 0o700) == nil {
		_ = atomicfile.Write(m.file, m.Bytes(), 0o600)
	}
}
