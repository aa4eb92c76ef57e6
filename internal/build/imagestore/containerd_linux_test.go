package imagestore

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/containerd/v2/plugins/snapshots/overlay"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/image-spec/identity"
	bolt "go.etcd.io/bbolt"

	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

// containerd is containerd's own libraries, opened on the files and directories of a store.
type containerd struct {
	*metadata.DB
	images images.Store
	root   string
}

func openContainerd(t *testing.T, s store) (context.Context, containerd) {
	root := t.TempDir()
	s.Walk(Root, func(e *tree.Entry) {
		if e.Type == tree.Dir {
			fakeregistry.Check(os.MkdirAll(root+e.Path, 0o755))
		} else {
			fakeregistry.Check(os.WriteFile(root+e.Path, fakeregistry.Must(e.ReadAll()), 0o644))
		}
	})
	for _, file := range []string{MetaDB, overlayDB} {
		db := fakeregistry.Must(bolt.Open(root+file, 0, nil))
		fakeregistry.Check(db.View(func(tx *bolt.Tx) error { return <-tx.Check() }))
		fakeregistry.Check(db.Close())
	}
	backend := fakeregistry.Must(overlay.NewSnapshotter(root+overlayDir, overlay.AsynchronousRemove, overlay.WithMountOptions([]string{"userxattr"})))
	db := metadata.NewDB(fakeregistry.Must(bolt.Open(root+MetaDB, 0, nil)), fakeregistry.Must(local.NewStore(root+contentDir)), map[string]snapshots.Snapshotter{"overlayfs": backend})
	t.Cleanup(func() { fakeregistry.Check(errors.Join(db.Close(), backend.Close())) })
	ctx := namespaces.WithNamespace(t.Context(), "k8s.io")
	fakeregistry.Check(db.Init(ctx))
	return ctx, containerd{db, metadata.NewImageStore(db), root}
}

// collect runs the garbage collector and counts what is then left on disk.
func (c containerd) collect(ctx context.Context) (blobs, snapshots int) {
	fakeregistry.Must(c.GarbageCollect(ctx))
	return len(fakeregistry.Must(os.ReadDir(c.root + blobsDir))), len(fakeregistry.Must(os.ReadDir(c.root + snapshotsDir)))
}

func linuxAMD64() platforms.MatchComparer { return platforms.Only(platforms.MustParse("linux/amd64")) }

func TestContainerdKeepsTheStoreUntilItsImagesGo(t *testing.T) {
	multi := open(t, "example.test/multi:1", fakeregistry.Index(fakeregistry.Image("linux/386", fakeregistry.Gzip()), amd64(fakeregistry.Gzip(fakeregistry.File("a", "")), fakeregistry.Zstd(fakeregistry.File("b", "")))))
	multi.Pinned, multi.KeepLayers = true, true
	s := mustBuild(t, Options{}, append(many(t), multi)...)
	ctx, c := openContainerd(t, s)
	wantBlobs, wantSnapshots := len(s.ReadDir(blobsDir)), len(s.ReadDir(snapshotsDir))
	if blobs, snapshots := c.collect(ctx); blobs != wantBlobs || snapshots != wantSnapshots {
		t.Fatalf("the collector left %d of %d blobs and %d of %d snapshots", blobs, wantBlobs, snapshots, wantSnapshots)
	}

	records := fakeregistry.Must(c.images.List(ctx))
	if len(records) != 3*len(s.images) {
		t.Errorf("%d images have %d records", len(s.images), len(records))
	}
	for _, r := range records {
		if isPinned := r.Labels["io.cri-containerd.pinned"] == "pinned"; isPinned != (r.Target.Digest.String() == multi.Digest) || r.Labels["io.cri-containerd.image"] != "managed" {
			t.Errorf("%s has the labels %v", r.Name, r.Labels)
		}
		// These are the checks that CRI makes when it starts.
		if ready, _, _, _, err := images.Check(ctx, c.ContentStore(), r.Target, linuxAMD64()); !ready {
			t.Fatalf("%s is not ready: %v", r.Name, err)
		}
		top := identity.ChainID(fakeregistry.Must(r.RootFS(ctx, c.ContentStore(), linuxAMD64()))).String()
		if info, err := c.Snapshotter("overlayfs").Stat(ctx, top); err != nil || info.Kind != snapshots.KindCommitted {
			t.Errorf("%s is not unpacked: %+v, %v", r.Name, info, err)
		}
		if err := c.Snapshotter("overlayfs").Remove(ctx, fakeregistry.Must(c.Snapshotter("overlayfs").Stat(ctx, top)).Parent); !errdefs.IsFailedPrecondition(err) {
			t.Fatalf("removing a snapshot that has a child: %v", err)
		}
	}

	for _, r := range records {
		if r.Target.Digest.String() != multi.Digest {
			fakeregistry.Check(c.images.Delete(ctx, r.Name))
		}
	}
	if blobs, snapshots := c.collect(ctx); blobs != 5 || snapshots != 2 {
		t.Errorf("one image with its two layers kept has %d blobs and %d snapshots", blobs, snapshots)
	}
}

func TestContainerdStartsAContainerOnTheStore(t *testing.T) {
	layers := []ggcr.Layer{fakeregistry.Gzip(fakeregistry.File("a", strings.Repeat("x", 5000)), fakeregistry.Link("b", "a")), fakeregistry.Gzip(fakeregistry.File("c", ""))}
	ctx, c := openContainerd(t, mustBuild(t, Options{}, open(t, "app", amd64(layers...))))
	img, snapshotter := fakeregistry.Must(c.images.Get(ctx, "docker.io/library/app:latest")), c.Snapshotter("overlayfs")
	chain := identity.ChainIDs(fakeregistry.Must(img.RootFS(ctx, c.ContentStore(), linuxAMD64())))
	options := fakeregistry.Must(snapshotter.Prepare(ctx, "container", chain[1].String()))[0].Options
	for _, want := range []string{
		"upperdir=" + c.root + snapshotRoot(3),
		"lowerdir=" + c.root + snapshotRoot(2) + ":" + c.root + snapshotRoot(1),
	} {
		if !slices.Contains(options, want) {
			t.Errorf("the mount options %q lack %s", options, want)
		}
	}
	if usage := fakeregistry.Must(snapshotter.Usage(ctx, chain[0].String())); usage != (snapshots.Usage{Inodes: 2, Size: 3 * tree.BlockSize}) {
		t.Errorf("the bottom layer's usage is %+v", usage)
	}
}

func TestContainerdExportsOnlyKeptLayers(t *testing.T) {
	for _, keep := range []bool{true, false} {
		img := open(t, "example.test/app:1", amd64(fakeregistry.Gzip(fakeregistry.File("a", "")), fakeregistry.Zstd(fakeregistry.File("b", ""))))
		img.KeepLayers = keep
		ctx, c := openContainerd(t, mustBuild(t, Options{}, img))
		c.collect(ctx)
		err := archive.Export(ctx, c.ContentStore(), io.Discard, archive.WithImage(c.images, img.Ref), archive.WithPlatform(linuxAMD64()))
		if keep && err != nil || !keep && !errdefs.IsNotFound(err) {
			t.Errorf("export with KeepLayers %t: %v", keep, err)
		}
	}
}
