package output

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/spare"
	"github.com/nodebake/nodebake/internal/atomicfile"
)

// batch is the files of one build. They are written under temporary names, and commit renames them together.
type batch struct {
	Options
	createdDir bool
	stamps     stamps
	entries    []*entry
}

// entry is one file of a batch.
type entry struct {
	File
	// inputs is a digest of what the file is made from.
	inputs string
	// pending is nil until the file is written, and stays nil if it is Unchanged.
	pending *atomicfile.Pending
	// checksum is from contentChecksum. sha256 is empty unless a build has needed it.
	checksum, sha256 string
	// unlisted marks a file that is only amended, and is not among the build's results.
	unlisted bool
}

func (e *entry) name() string { return filepath.Base(e.Path) }

// fillFunc writes a large file, and calls advance with the length of each part that is done.
type fillFunc func(ctx context.Context, f *os.File, advance func(int64)) error

func newBatch(o Options) (*batch, error) {
	_, err := os.Stat(o.Dir)
	createdDir := errors.Is(err, fs.ErrNotExist)
	if err := os.MkdirAll(o.Dir, 0o777); err != nil {
		return nil, fmt.Errorf("create the output directory: %w", err)
	}
	return &batch{Options: o, createdDir: createdDir, stamps: newStamps(o.Cache)}, nil
}

// add lists a file. The caller must write it, unless an earlier build made it from the same inputs and it is Unchanged.
func (b *batch) add(ctx context.Context, format, name, inputs string) *entry {
	e := &entry{File: File{Format: format, Path: filepath.Join(b.Dir, name)}, inputs: inputs}
	b.entries = append(b.entries, e)
	st, current := b.stamps.current(e.Path, inputs)
	if !current {
		return e
	}
	if hasChecksum(ctx, e.Path, st.Checksum) {
		e.Unchanged, e.Size = true, st.File.Size
		e.checksum, e.sha256 = st.Checksum, st.SHA256
	} else if ctx.Err() == nil {
		b.Log.Warn(e.Path + " is corrupt, although nothing has written to it; writing it again")
	}
	return e
}

// addBytes lists a small document, and writes it unless it is up to date.
func (b *batch) addBytes(ctx context.Context, format, name string, data []byte) (*entry, error) {
	sum := fmt.Sprintf("%x", sha256.Sum256(data))
	e := b.add(ctx, format, name, sum)
	e.sha256 = sum
	if e.Unchanged {
		return e, nil
	}
	return e, e.write(ctx, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// writeLarge writes an entry and reports the progress.
func (b *batch) writeLarge(ctx context.Context, e *entry, total int64, fill fillFunc) error {
	return b.track("write "+e.Path, total, func(advance func(int64)) error {
		return e.write(ctx, func(f *os.File) error { return fill(ctx, f, advance) })
	})
}

// track runs work as a task of total bytes.
func (b *batch) track(task string, total int64, work func(advance func(int64)) error) error {
	err := work(b.Progress.Counter(task, total))
	b.Progress.Finish(task, err)
	return err
}

// write fills and flushes e.pending, which it creates unless the caller has set it.
func (e *entry) write(ctx context.Context, fill func(*os.File) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("write %s: %w", e.Path, err)
		}
	}()
	start := time.Now()
	if e.pending == nil {
		if e.pending, err = atomicfile.Create(e.Path); err != nil {
			return err
		}
	}
	stop := atomicfile.WriteBehind(e.pending.File)
	err = fill(e.pending.File)
	stop()
	if err != nil {
		return err
	}

	// The checksum is computed while the file is flushed.
	var flush errgroup.Group
	flush.Go(e.pending.Finish)
	e.checksum, err = contentChecksum(ctx, e.pending.File)
	if err := cmp.Or(flush.Wait(), err); err != nil {
		return err
	}
	info, err := e.pending.Stat()
	if err != nil {
		return err
	}
	e.Size, e.Took = info.Size(), time.Since(start)
	return nil
}

// commit gives the written files their names, unless the build was canceled or has read a corrupt cache entry.
func (b *batch) commit(ctx context.Context) ([]File, error) {
	if err := cmp.Or(context.Cause(ctx), b.Cache.Corruption()); err != nil {
		return nil, err
	}
	var pending []*atomicfile.Pending
	for _, e := range b.entries {
		if e.pending == nil {
			continue
		}
		pending = append(pending, e.pending)
		if e.Format == format.Raw {
			spare.Keep(b.Cache, e.Path)
		}
	}
	if err := atomicfile.Commit(pending...); err != nil {
		return nil, err
	}
	var files []File
	for _, e := range b.entries {
		if e.pending != nil {
			b.stamps.save(e, e.pending.File)
		}
		if !e.unlisted {
			files = append(files, e.File)
		}
	}
	return files, nil
}

// close removes whatever was not committed.
func (b *batch) close() {
	for _, e := range b.entries {
		if e.pending != nil {
			e.pending.Discard()
		}
	}
	if b.createdDir {
		_ = os.Remove(b.Dir) // This succeeds only if it is empty.
	}
}
