package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/spare"
	boot "github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

const (
	mib = 1 << 20
	gib = 1 << 30
	// An automatic size leaves the root less full than autoFill percent. From
	// tightFill on, kubelet is close to deleting images and evicting pods, which it starts at 85.
	autoFill  = 70
	tightFill = 80
)

// image is a disk with everything placed and nothing written yet.
type image struct {
	manifest *manifests.Manifest
	document []byte // the manifest as it is stored
	ids      disk.IDs
	// uki is not signed yet. In a sealed image its root hash is zeros until the root is written.
	uki     []byte
	signing *signing
	cache   *cache.Cache
	disk    disk.Layout
	// growing is the file system that fills the disk: the root, or a sealed image's state.
	growing *ext4.Layout
	// verified is a sealed image's root, and fixed its room.
	verified *ext4.Layout
	fixed    disk.Verified
}

func planImage(ctx context.Context, in bake.Input, root *bake.Root, s *signing) (*image, error) {
	m := root.Manifest
	img := &image{manifest: m, signing: s, cache: in.Fetch.Cache}
	var err error
	if img.document, err = m.Marshal(); err != nil {
		return nil, err
	}
	// The manifest covers every layer, so images that differ have different
	// UUIDs, and a node never mistakes another image's disk for its own.
	seed := sha256.Sum256(img.document)
	img.ids = disk.NewIDs(seed[:])
	img.uki, err = boot.UKI(ctx, in.Fetch.Cache, boot.Input{
		Root: root.View, Arch: m.Arch, KernelVersion: m.Kernel, Agent: in.Agent, Sealed: m.Sealed != nil, CommandLine: boot.CommandLineOf(m, img.ids),
	})
	if err != nil {
		return nil, in.Recipe.Errorf("base.kernel", "%w", err)
	}
	root.View = nil // with a million files it is large, and so is the plan
	if s != nil {
		if err := s.checkNoKey(in.Recipe, root.Groups); err != nil {
			return nil, err
		}
	}
	if m.Sealed != nil {
		err = img.planSealed(root.Groups)
	} else {
		img.growing, err = ext4.Plan(root.Groups)
	}
	if err != nil {
		return nil, err
	}
	return img, img.chooseSize(in)
}

func (img *image) chooseSize(in bake.Input) (err error) {
	ukiSize := int64(len(img.uki))
	if img.signing != nil {
		ukiSize += img.signing.Overhead()
	}
	plan := func(size int64) error {
		l, err := disk.Plan(size, ukiSize)
		img.disk = l.Seal(img.fixed)
		return err
	}
	least := img.growing.MinSize() + img.fixed.Size() + disk.Overhead(ukiSize)
	size := in.Recipe.Disk.Bytes()
	if size == 0 {
		for size = roundUp(least, gib); ; size += gib {
			if err = plan(size); err != nil || img.fill() < autoFill {
				return err
			}
		}
	}
	if size < least {
		return in.Recipe.Errorf("disk.size", "%s is too small: this image needs at least %dMiB; or leave the size to \"auto\"", in.Recipe.Disk.Size, (least+mib-1)/mib)
	}
	if err = plan(size); err == nil && img.fill() >= tightFill {
		in.Fetch.Log.Warn(in.Recipe.Errorf("disk.size", "the disk is %d%% full; boot it on a larger disk, or kubelet will delete images that are not pinned and evict pods", img.fill()).Error())
	}
	return err
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// inputs covers all that decides the disk's bytes, but for nodebake's code. A certificate stands for its key.
func (img *image) inputs() string {
	var certificate []byte
	if img.signing != nil {
		certificate = img.signing.Certificate.Raw
	}
	return cache.Key(sha256.Sum256(img.document), sha256.Sum256(img.uki), img.disk, certificate)
}

// used returns how much of its file systems the image takes.
func (img *image) used() int64 {
	_, size := img.disk.Last()
	if img.verified != nil {
		return img.growing.Used(size) + img.verified.Used(img.disk.RootSize)
	}
	return img.growing.Used(size)
}

// fill returns how full the file system that kubelet watches is, in percent.
func (img *image) fill() int64 {
	_, size := img.disk.Last()
	return 100 * img.growing.Used(size) / size
}

// contentSize returns the sum of what write passes to advance.
func (img *image) contentSize() int64 {
	if img.verified != nil {
		return img.growing.ContentSize() + img.verified.ContentSize()
	}
	return img.growing.ContentSize()
}

// writeRaw writes the disk to an empty file.
func (img *image) writeRaw(ctx context.Context, f *os.File, advance func(int64)) error {
	if err := f.Truncate(img.disk.Size); err != nil {
		return err
	}
	return img.write(ctx, target{f, func(context.Context, int64, int64) (*os.File, error) { return f, nil }}, advance)
}

// patchRaw turns a file of any content into the disk.
func (img *image) patchRaw(ctx context.Context, f *os.File, advance func(int64)) error {
	p, err := spare.NewPatcher(f, img.disk.Size)
	if err != nil {
		return err
	}
	if err := img.write(ctx, target{p, p.ReadBack}, advance); err != nil {
		return err
	}
	return p.Finish(ctx)
}

// target is a disk that is being written.
type target struct {
	file io.WriterAt
	// readBack is for a range that is complete.
	readBack func(ctx context.Context, offset, size int64) (*os.File, error)
}

func (img *image) write(ctx context.Context, to target, advance func(int64)) (err error) {
	ids, uki, name := img.ids, img.uki, ext4.Options{UUID: img.ids.RootFS, Label: "root"}
	if img.verified != nil {
		if ids, uki, err = img.writeVerified(ctx, to, name, advance); err != nil {
			return err
		}
		name = ext4.Options{UUID: ids.StateFS, Label: "state"}
	}
	var signer errgroup.Group
	if img.signing != nil {
		signer.Go(func() (err error) { uki, err = img.signing.Sign(uki); return err })
	}
	offset, size := img.disk.Last()
	if err := cmp.Or(img.growing.Write(ctx, to.file, offset, size, name, advance), signer.Wait()); err != nil {
		return err
	}
	return disk.Write(to.file, img.disk, ids, img.manifest.Arch, uki)
}
