// Package assemble turns a merged root file system into a raw disk: it builds the UKI, lays
// out the file systems, chooses the disk's size, and writes the disk, sealed or not.
package assemble

import (
	"context"
	"crypto/sha256"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/internal/bootfiles"
	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/keyguard"
	"github.com/nodebake/nodebake/builder/internal/secureboot"
	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

// Options are what Plan needs besides the root.
type Options struct {
	// Recipe gives the disk's size, and the positions in error messages.
	Recipe *manifests.Recipe
	// Agent is the binary that becomes the initramfs's /init.
	Agent []byte
	// Key signs the UKI, unless it is nil.
	Key   *secureboot.Key
	Cache *cache.Cache
	Log   *slog.Logger
}

// Image is a disk that is fully laid out and not yet written.
type Image struct {
	Layout disk.Layout

	manifest       *manifests.Manifest
	manifestDigest [sha256.Size]byte
	ids            disk.IDs
	// uki is not signed yet. In a sealed image its root hash is zeros until the root is written.
	uki []byte
	key *secureboot.Key
	// growing is the file system that fills the disk: the root, or the state of a sealed image.
	growing *ext4.Layout
	// sealed is nil for a writable root.
	sealed *sealedRoot
}

// Plan lays out a disk for root. It sets root.View to nil: with a million files, both the view and the layout are large.
func Plan(ctx context.Context, root *layers.Root, o Options) (*Image, error) {
	m := root.Manifest
	document, err := m.Marshal()
	if err != nil {
		return nil, err
	}
	img := &Image{manifest: m, manifestDigest: sha256.Sum256(document), key: o.Key}
	// The manifest covers every layer, so images that differ have different
	// UUIDs, and a node never mistakes another image's disk for its own.
	img.ids = disk.NewIDs(img.manifestDigest[:])
	var needed bootfiles.Files
	var finding errgroup.Group
	finding.Go(func() (err error) {
		needed, err = bootfiles.Find(root.View)
		return err
	})
	img.uki, err = uki.Build(ctx, o.Cache, uki.Input{
		Root: root.View, Arch: m.Arch, KernelVersion: m.Kernel, Agent: o.Agent,
		Sealed: m.Sealed != nil, CommandLine: uki.CommandLineOf(m, img.ids),
	})
	if err := finding.Wait(); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, o.Recipe.Errorf("base.kernel", "%w", err)
	}
	root.View = nil
	if err := keyguard.ScanFiles(o.Cache, root.Groups); err != nil {
		return nil, err
	}
	if m.Sealed != nil {
		img.sealed, img.growing, err = planSealed(root.Groups, o.Cache)
	} else {
		img.growing, err = ext4.Plan(root.Groups)
	}
	if err != nil {
		return nil, err
	}
	if img.Layout, err = img.chooseLayout(o.Recipe, o.Log); err != nil {
		return nil, err
	}
	return img, uki.SetReadList(img.uki, img.readList(needed))
}

// Inputs is a digest of everything that determines the disk's bytes, except nodebake's code.
func (img *Image) Inputs() string {
	var certificate []byte // It identifies the key.
	if img.key != nil {
		certificate = img.key.Certificate.Raw
	}
	return cache.Key(img.manifestDigest, sha256.Sum256(img.uki), img.Layout, certificate)
}

// Used returns how much of its file systems the image uses.
func (img *Image) Used() int64 {
	_, size := img.Layout.Last()
	used := img.growing.Used(size)
	if img.sealed != nil {
		used += img.sealed.fs.Used(img.Layout.RootSize)
	}
	return used
}

// ContentSize returns the sum of what Write and Patch pass to advance.
func (img *Image) ContentSize() int64 {
	size := img.growing.ContentSize()
	if img.sealed != nil {
		size += img.sealed.fs.ContentSize()
	}
	return size
}
