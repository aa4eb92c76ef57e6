package builder

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/spare"
	"github.com/nodebake/nodebake/internal/atomicfile"
)

// addDisks writes the disk in each of the formats, unless that file is current.
func (o *outputs) addDisks(ctx context.Context, img *image, formats []string) error {
	name := func(format string) string { return img.manifest.Name + export.Suffix(format) }
	inputs := img.inputs()
	var stale []*output
	for _, format := range formats {
		if out := o.expect(ctx, format, name(format), inputs); !out.Unchanged {
			stale = append(stale, out)
		}
	}
	if len(stale) == 0 {
		return nil
	}
	var raw *atomicfile.Pending
	var err error
	if i := slices.IndexFunc(stale, func(out *output) bool { return out.Format == export.Raw }); i >= 0 {
		err = o.writeRaw(ctx, img, stale[i])
		raw = stale[i].pending
	} else if raw, err = atomicfile.Create(filepath.Join(o.dir, name(export.Raw))); err == nil {
		// It is only the others' source, and need never reach the host's disk.
		defer raw.Discard()
		const task = "lay out the disk"
		err = img.writeRaw(ctx, raw.File, o.progress.Counter(task, img.contentSize()))
		o.progress.Finish(task, err)
	}
	if err != nil {
		return err
	}
	disk, err := export.FromFile(raw.File)
	for _, out := range stale {
		if err == nil && out.Format != export.Raw {
			err = o.writeLarge(ctx, out, nil, disk.Size, func(f *os.File, advance func(int64)) error {
				return export.Write(ctx, f, out.Format, disk, advance)
			})
		}
	}
	return err
}

// writeRaw makes the raw disk from the cache's spare if there is one, and else anew.
func (o *outputs) writeRaw(ctx context.Context, img *image, out *output) error {
	fill := img.writeRaw
	var reused *atomicfile.Pending
	if old := spare.Take(o.cache, out.Path); old != nil {
		if reused = atomicfile.Reuse(old, out.Path); reused != nil {
			fill = img.patchRaw
		}
	}
	return o.writeLarge(ctx, out, reused, img.contentSize(), func(f *os.File, advance func(int64)) error { return fill(ctx, f, advance) })
}
