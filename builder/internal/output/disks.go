package output

import (
	"context"
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/spare"
	"github.com/nodebake/nodebake/internal/atomicfile"
)

// addDisks writes the disk in each of the disk formats among formats, unless that file is up to date.
func addDisks(ctx context.Context, b *batch, name string, disk Disk, formats []string) error {
	inputs := disk.Inputs()
	var raw *entry
	var converted []*entry
	for _, f := range formats {
		if !format.IsFormat(f) {
			continue
		}
		e := b.add(ctx, f, name+format.Suffix(f), inputs)
		switch {
		case e.Unchanged:
		case f == format.Raw:
			raw = e
		default:
			converted = append(converted, e)
		}
	}
	if raw != nil {
		if err := writeRaw(ctx, b, raw, disk); err != nil {
			return err
		}
		return convert(ctx, b, raw.pending.File, converted)
	}
	if len(converted) == 0 {
		return nil
	}

	// This raw disk is only the source of the other formats, so it is never flushed.
	scratch, err := atomicfile.Create(filepath.Join(b.Dir, name+format.Suffix(format.Raw)))
	if err != nil {
		return err
	}
	defer scratch.Discard()
	err = b.track("lay out the disk", disk.ContentSize(), func(advance func(int64)) error {
		return disk.Write(ctx, scratch.File, advance)
	})
	if err != nil {
		return err
	}
	return convert(ctx, b, scratch.File, converted)
}

// writeRaw patches the cache's spare disk if there is one, and otherwise writes a new file.
func writeRaw(ctx context.Context, b *batch, e *entry, disk Disk) error {
	if old := spare.Take(b.Cache, e.Path); old != nil {
		e.pending = atomicfile.Reuse(old, e.Path)
	}
	if e.pending != nil {
		return b.writeLarge(ctx, e, disk.ContentSize(), disk.Patch)
	}
	return b.writeLarge(ctx, e, disk.ContentSize(), disk.Write)
}

// convert writes a raw disk in each entry's format.
func convert(ctx context.Context, b *batch, raw *os.File, entries []*entry) error {
	disk, err := format.FromFile(raw)
	if err != nil {
		return err
	}
	for _, e := range entries {
		err := b.writeLarge(ctx, e, disk.Size, func(ctx context.Context, f *os.File, advance func(int64)) error {
			return format.Write(ctx, f, e.Format, disk, advance)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
