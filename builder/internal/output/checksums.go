package output

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/build/sumfile"
)

// updateChecksums lists the batch in the directory's SHA256SUMS if that is wanted, and removes this image's other lines.
// Builds of other images share the file, so it stays locked until unlock is called, after the commit.
func updateChecksums(ctx context.Context, b *batch, old *leftovers) (unlock func(), err error) {
	update := listChecksums
	if b.Checksums {
		if err := hashAll(ctx, b); err != nil {
			return nil, err
		}
	} else {
		if _, exists := statFile(filepath.Join(b.Dir, sumfile.Name)); !exists {
			return func() {}, nil
		}
		update = unlistChecksums
	}
	unlock, err = sumfile.Lock(ctx, b.Dir)
	if err != nil {
		return nil, err
	}
	if err := update(ctx, b, old); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func listChecksums(ctx context.Context, b *batch, old *leftovers) error {
	list, err := sumfile.Read(b.Dir)
	if err != nil {
		return err
	}
	list.Drop(old.names()...)
	list.DropMissing(b.Dir)
	for _, e := range b.entries {
		list.Set(e.name(), e.sha256)
	}
	_, err = b.addBytes(ctx, sumfile.Format, sumfile.Name, list.Bytes())
	return err
}

func unlistChecksums(ctx context.Context, b *batch, old *leftovers) error {
	list, err := sumfile.Read(b.Dir)
	if err != nil {
		return err
	}
	path := filepath.Join(b.Dir, sumfile.Name)
	names := old.names()
	// A list that the user wrote loses only the lines that become false.
	ours := b.stamps.wrote(ctx, path)
	for _, e := range b.entries {
		if ours || !e.Unchanged {
			names = append(names, e.name())
		}
	}
	if !list.Drop(names...) {
		return nil
	}
	if list.Empty() {
		old.files = append(old.files, path)
		return nil
	}
	b.Log.Warn(path + " no longer lists this image's files; ask for checksums to keep them there")
	e, err := b.addBytes(ctx, sumfile.Format, sumfile.Name, list.Bytes())
	e.unlisted = true
	return err
}

// hashAll computes the SHA-256 of every entry so far. The stamp keeps it, so an unchanged file is hashed only once.
func hashAll(ctx context.Context, b *batch) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for _, e := range b.entries {
		if e.sha256 != "" {
			continue
		}
		g.Go(func() error {
			task := "hash " + e.Path
			err := b.track(task, e.Size, func(advance func(int64)) error { return hashEntry(ctx, b.stamps, e, advance) })
			if err != nil {
				return fmt.Errorf("%s: %w", task, err)
			}
			return nil
		})
	}
	return g.Wait()
}

func hashEntry(ctx context.Context, s stamps, e *entry, advance func(int64)) (err error) {
	if e.pending != nil {
		e.sha256, err = hashFile(ctx, e.pending.File, advance)
		return err
	}
	f, err := os.Open(e.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	if e.sha256, err = hashFile(ctx, f, advance); err != nil {
		return err
	}
	if _, current := s.current(e.Path, e.inputs); !current {
		return errors.New("another process changed it during the build; build again")
	}
	s.save(e, f)
	return nil
}

// hashFile returns a file's SHA-256 without reading its holes.
func hashFile(ctx context.Context, f *os.File, advance func(int64)) (string, error) {
	content, err := format.FromFile(f)
	if err != nil {
		return "", err
	}
	return content.SHA256(ctx, advance)
}
