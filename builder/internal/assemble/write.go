package assemble

import (
	"cmp"
	"context"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/spare"
	"github.com/nodebake/nodebake/builder/internal/uki"
)

// target is a disk that is being written.
type target struct {
	writer io.WriterAt
	// readBack returns the file from which a completely written range can be read.
	readBack func(ctx context.Context, offset, size int64) (*os.File, error)
}

// Write writes the raw disk to an empty file.
func (img *Image) Write(ctx context.Context, f *os.File, advance func(int64)) error {
	if err := f.Truncate(img.Layout.Size); err != nil {
		return err
	}
	readBack := func(context.Context, int64, int64) (*os.File, error) { return f, nil }
	return img.write(ctx, target{f, readBack}, advance)
}

// Patch turns a file with any content into the raw disk, writing only the blocks that differ.
func (img *Image) Patch(ctx context.Context, f *os.File, advance func(int64)) error {
	patcher, err := spare.NewPatcher(f, img.Layout.Size)
	if err != nil {
		return err
	}
	if err := img.write(ctx, target{patcher, patcher.ReadBack}, advance); err != nil {
		return err
	}
	return patcher.Finish(ctx)
}

func (img *Image) write(ctx context.Context, to target, advance func(int64)) error {
	ids, binary := img.ids, img.uki
	rootOptions := ext4.Options{UUID: ids.RootFS, Label: "root"}
	growingOptions := rootOptions
	// A sealed root comes first, because the partition UUIDs and the UKI hold its hash.
	if img.sealed != nil {
		rootHash, err := img.sealed.write(ctx, to, img.Layout, rootOptions, img.manifest.Name, advance)
		if err != nil {
			return err
		}
		ids = ids.Sealed(rootHash)
		if binary, err = uki.WithCommandLine(binary, uki.CommandLineOf(img.manifest, ids)); err != nil {
			return err
		}
		growingOptions = ext4.Options{UUID: ids.StateFS, Label: "state"}
	}

	// The UKI is signed while the file system is written.
	var signing errgroup.Group
	if img.key != nil {
		signing.Go(func() (err error) {
			binary, err = img.key.Sign(binary)
			return err
		})
	}
	offset, size := img.Layout.Last()
	writeErr := img.growing.Write(ctx, to.writer, offset, size, growingOptions, advance)
	if err := cmp.Or(writeErr, signing.Wait()); err != nil {
		return err
	}
	return disk.Write(to.writer, img.Layout, ids, img.manifest.Arch, binary)
}
