// Package imagestore lays container images out as containerd keeps them after a
// pull through CRI: content, overlayfs snapshots and the two databases that
// describe them. It needs no daemon, mount or privilege.
package imagestore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"runtime"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/manifests"
)

// format is part of every cache key. It changes whenever the same images would give other trees.
const format = 1

// Where containerd keeps things.
const (
	Root = "/var/lib/containerd"
	// MetaDB is the database that List reads.
	MetaDB = metadataDir + "/meta.db"

	metadataDir  = Root + "/io.containerd.metadata.v1.bolt"
	contentDir   = Root + "/io.containerd.content.v1.content"
	blobsDir     = contentDir + "/blobs/sha256"
	overlayDir   = Root + "/io.containerd.snapshotter.v1.overlayfs"
	overlayDB    = overlayDir + "/metadata.db"
	snapshotsDir = overlayDir + "/snapshots"
)

// Image is an image to store.
type Image struct {
	*oci.Image
	// Pinned keeps kubelet's collector away from it.
	Pinned bool
	// KeepLayers also stores the compressed layers, without which it cannot be exported or pushed from a node.
	KeepLayers bool
}

// Part is a piece of the store, with its final paths. No two parts have a file in common.
type Part struct {
	Name   string
	Tree   *tree.Tree
	Cached bool
}

// Options tune the work, and have no effect on its result.
type Options struct {
	// Workers is how many layers are downloaded or unpacked at once. 0 chooses by the number of CPUs.
	Workers  int
	Progress progress.Func
}

// Build returns the store: a part for each distinct layer in the order of
// images, one for each compressed layer that is kept, and last the documents
// and databases. With no images there are no parts.
func Build(ctx context.Context, c *cache.Cache, images []Image, o Options) ([]Part, []manifests.CachedImage, error) {
	if len(images) == 0 {
		return nil, nil, nil
	}
	p, err := newPlan(images)
	if err != nil {
		return nil, nil, err
	}
	parts := make([]Part, len(p.snapshots)+len(p.kept))
	group, groupCtx := errgroup.WithContext(ctx)
	// Workers mostly wait for the network at first, so even a small machine gets a few.
	group.SetLimit(cmp.Or(o.Workers, min(max(runtime.GOMAXPROCS(0), 4), 8)))
	// A layer may wait for those below it. They come first in the plan, so they already have a worker.
	for i, s := range p.snapshots {
		group.Go(func() (err error) {
			parts[i], err = s.part(groupCtx, c, o.Progress)
			return err
		})
	}
	for i, k := range p.kept {
		group.Go(func() (err error) {
			parts[len(p.snapshots)+i], err = k.part(groupCtx, c)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	last, err := p.metadataPart(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	return append(parts, last), p.images, nil
}

func (s *snapshot) part(ctx context.Context, c *cache.Cache, report progress.Func) (Part, error) {
	task, started := "unpack "+s.name, false
	t, hit, err := tree.Cached(ctx, c, cache.Key("container layer", format, s.chainID), func(b *tree.Builder) error {
		err := s.layer.ReadTar(ctx, func(archive io.Reader) error {
			started = true
			report.Report(progress.Event{Task: task, State: progress.Running})
			return unpack(b, archive, s.parent == nil)
		})
		if err != nil {
			return err
		}
		return s.inherit(ctx, b)
	})
	if started {
		report.Finish(task, err)
	}
	if err != nil {
		return Part{}, err
	}
	dir := path.Join(snapshotsDir, strconv.FormatUint(s.id, 10), "fs")
	part := newPart(s.name, t.Under(dir), hit)
	s.finish(part.Tree.Entries[len(part.Tree.Entries)-len(t.Entries):], dir)
	return part, nil
}

func (k keptLayer) part(ctx context.Context, c *cache.Cache) (Part, error) {
	t, hit, err := tree.Cached(ctx, c, cache.Key("container blob", format, k.Digest), func(b *tree.Builder) error {
		return k.ReadBlob(ctx, func(r io.Reader) error {
			return b.AddFile(tree.Entry{Path: path.Join(blobsDir, k.Digest.Encoded()), Mode: blobMode}, r)
		})
	})
	if err != nil {
		return Part{}, err
	}
	return newPart(k.name, t, hit), nil
}

const blobMode = 0o444

func (p *plan) metadataPart(ctx context.Context, c *cache.Cache) (Part, error) {
	meta, overlay := p.metaDB(), p.overlayDB()
	// meta names every document by its digest, so the two cover all of the part.
	t, hit, err := tree.Cached(ctx, c, cache.Key("container metadata", format, meta, overlay), func(b *tree.Builder) error {
		for _, doc := range p.documents {
			if err := b.Add(tree.NewFile(path.Join(blobsDir, doc.Digest.Encoded()), blobMode, doc.Data)); err != nil {
				return err
			}
		}
		if err := addDatabase(ctx, c, b, tree.Entry{Path: MetaDB, Mode: 0o644}, meta); err != nil {
			return err
		}
		return addDatabase(ctx, c, b, tree.Entry{Path: overlayDB, Mode: 0o600}, overlay)
	})
	if err != nil {
		return Part{}, fmt.Errorf("write containerd's databases: %w", err)
	}
	return newPart("image metadata", t, hit), nil
}

// newPart gives the store's own directories the modes that containerd would.
func newPart(name string, t *tree.Tree, cached bool) Part {
	for i := range t.Entries {
		e := &t.Entries[i]
		switch {
		case e.Path == Root, e.Path == overlayDir, e.Path == snapshotsDir, path.Dir(e.Path) == snapshotsDir:
			e.Mode, e.Implied = 0o700, false
		case e.Path == metadataDir:
			e.Mode, e.Implied = 0o711, false
		case e.Path == contentDir, e.Path == path.Dir(blobsDir), e.Path == blobsDir:
			e.Mode, e.Implied = 0o755, false
		}
	}
	return Part{Name: name, Tree: t, Cached: cached}
}
