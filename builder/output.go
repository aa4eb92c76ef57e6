package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/spare"
	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/progress"
)

const manifestSuffix = ".manifest.json"

// writeOutputs writes all of a build's files, and only then puts them in place.
func (b BuildOptions) writeOutputs(ctx context.Context, in bake.Input, p product) ([]File, error) {
	o, err := startOutputs(in.Output, in)
	if err != nil {
		return nil, err
	}
	defer o.close()
	if p.image != nil {
		err = o.addDisks(ctx, p.image, diskFormats(in.Recipe.Formats))
	}
	if err == nil && p.bundle != nil {
		err = o.addBundle(ctx, p.bundle)
	}
	if err == nil && p.image != nil { // the file describes a disk, so a bundle alone has none
		err = o.addBytes(ctx, manifestFormat, p.manifest.Name+manifestSuffix, p.image.document)
	}
	if err == nil {
		err = o.addRecords(ctx, b, in, p)
	}
	if err != nil {
		return nil, err
	}
	return o.commit(ctx)
}

// outputs are the files of one build. None has its name until all are whole.
type outputs struct {
	dir     string
	madeDir bool
	all     []*output
	// leftovers are the paths of earlier builds' files, which go once this one's are in place.
	leftovers []string
	// dropped are the paths at which an earlier build may have written and this one does not.
	dropped []string
	// unlock, if set, lets other builds at the folder's SHA256SUMS again.
	unlock func()

	cache    *cache.Cache
	stamps   stamps
	progress progress.Func
	log      *slog.Logger
}

// output is one of them.
type output struct {
	File
	// inputs says what it is made from.
	inputs string
	// pending is nil until it is written, and so for good if it is unchanged.
	pending *atomicfile.Pending
	// sha256 is empty unless a build has needed it.
	sha256 string
	// checksum is contentChecksum's.
	checksum string
	// unlisted marks a file that is only amended, and is not among the build's results.
	unlisted bool
}

func startOutputs(dir string, in bake.Input) (*outputs, error) {
	_, err := os.Stat(dir)
	o := &outputs{
		dir: dir, madeDir: errors.Is(err, fs.ErrNotExist),
		cache: in.Fetch.Cache, stamps: newStamps(in.Fetch.Cache), progress: in.Fetch.Progress, log: in.Fetch.Log,
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("create the output folder: %w", err)
	}
	return o, nil
}

// expect lists a file. The caller writes it, unless an earlier build made it from the same inputs and it is Unchanged.
func (o *outputs) expect(ctx context.Context, format, name, inputs string) *output {
	out := &output{File: File{Format: format, Path: filepath.Join(o.dir, name)}, inputs: inputs}
	o.all = append(o.all, out)
	st, untouched := o.stamps.untouched(out.Path, inputs)
	switch {
	case !untouched:
	case hasChecksum(ctx, out.Path, st.Checksum):
		out.Unchanged, out.Size, out.checksum, out.sha256 = true, st.File.Size, st.Checksum, st.SHA256
	case ctx.Err() == nil:
		o.log.Warn(out.Path + " is damaged, though no program has written to it; writing it again")
	}
	return out
}

// write fills f, or a new file if that is nil. Its time includes the flush.
func (out *output) write(ctx context.Context, f *atomicfile.Pending, fill func(*os.File) error) (err error) {
	start := time.Now()
	if f == nil {
		f, err = atomicfile.Create(out.Path)
	}
	if err == nil {
		out.pending = f
		stop := atomicfile.WriteBehind(f.File)
		err = fill(f.File)
		stop()
	}
	if err == nil {
		err = out.finish(ctx)
	}
	var info fs.FileInfo
	if err == nil {
		info, err = f.Stat()
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", out.Path, err)
	}
	out.Size, out.Took = info.Size(), time.Since(start)
	return nil
}

// finish takes the file's checksum while it is flushed.
func (out *output) finish(ctx context.Context) (err error) {
	var flush errgroup.Group
	flush.Go(out.pending.Finish)
	out.checksum, err = contentChecksum(ctx, out.pending.File)
	return cmp.Or(flush.Wait(), err)
}

// writeLarge is write for a file that takes long enough to report on.
func (o *outputs) writeLarge(ctx context.Context, out *output, f *atomicfile.Pending, total int64, fill func(f *os.File, advance func(int64)) error) error {
	task := "write " + out.Path
	advance := o.progress.Counter(task, total)
	err := out.write(ctx, f, func(f *os.File) error { return fill(f, advance) })
	o.progress.Finish(task, err)
	return err
}

// addBytes lists a small document, and writes it unless it is current.
func (o *outputs) addBytes(ctx context.Context, format, name string, data []byte) error {
	sum := fmt.Sprintf("%x", sha256.Sum256(data))
	out := o.expect(ctx, format, name, sum)
	if out.sha256 = sum; out.Unchanged {
		return nil
	}
	return out.write(ctx, nil, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// written returns those that are not Unchanged.
func (o *outputs) written() []*output {
	return slices.DeleteFunc(slices.Clone(o.all), func(out *output) bool { return out.pending == nil })
}

func (o *outputs) commit(ctx context.Context) (files []File, _ error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err := o.cache.Damage(); err != nil {
		return nil, err
	}
	var pending []*atomicfile.Pending
	for _, out := range o.written() {
		if pending = append(pending, out.pending); out.Format == export.Raw {
			spare.Keep(o.cache, out.Path)
		}
	}
	if err := atomicfile.Commit(pending...); err != nil {
		return nil, err
	}
	o.removeLeftovers()
	for _, out := range o.all {
		if out.pending != nil {
			o.stamps.note(out, out.pending.File)
		}
		if !out.unlisted {
			files = append(files, out.File)
		}
	}
	return files, nil
}

// close removes whatever was not committed.
func (o *outputs) close() {
	for _, out := range o.written() {
		out.pending.Discard()
	}
	if o.unlock != nil {
		o.unlock()
	}
	if o.madeDir {
		_ = os.Remove(o.dir) // succeeds only if the build left it empty
	}
}
