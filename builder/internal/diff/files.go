package diff

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// DiskFiles lists the paths that differ between two disks. It walks both in step, so it holds only the differences in memory.
func DiskFiles(ctx context.Context, diskA, diskB format.Disk) ([]FileChange, error) {
	a, err := startWalk(ctx, diskA, "first")
	if err != nil {
		return nil, err
	}
	defer a.stop()
	b, err := startWalk(ctx, diskB, "second")
	if err != nil {
		return nil, err
	}
	defer b.stop()
	var changes []FileChange
	buffer := make([]byte, 2*mib)
	for a.err == nil && b.err == nil && (a.at != nil || b.at != nil) {
		switch order := a.compare(b); {
		case order < 0:
			changes = append(changes, FileChange{Path: a.at.Path, Kind: Removed})
			a.advance()
		case order > 0:
			changes = append(changes, FileChange{Path: b.at.Path, Kind: Added})
			b.advance()
		default:
			same, err := sameContent(ctx, a.at, b.at, buffer)
			if err != nil {
				return nil, err
			}
			changes = appendChanged(changes, &a.at.Entry, &b.at.Entry, same)
			a.advance()
			b.advance()
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return changes, errors.Join(a.err, b.err)
}

// appendChanged adds a change if two entries of one path differ.
func appendChanged(changes []FileChange, a, b *tree.Entry, sameContent bool) []FileChange {
	if a.Type != b.Type {
		return append(changes, FileChange{Path: a.Path, Kind: Changed, What: []string{"type"}})
	}
	var what []string
	note := func(name string, same bool) {
		if !same {
			what = append(what, name)
		}
	}
	note("content", sameContent)
	note("target", a.Target == b.Target)
	note("device", a.Major == b.Major && a.Minor == b.Minor)
	note("mode", a.Mode == b.Mode)
	note("owner", a.UID == b.UID && a.GID == b.GID && a.User == b.User && a.Group == b.Group)
	note("xattrs", reflect.DeepEqual(a.Xattrs, b.Xattrs))
	note("time", a.Seconds() == b.Seconds())
	if what == nil {
		return changes
	}
	return append(changes, FileChange{Path: a.Path, Kind: Changed, What: what})
}

// sameContent compares two files. It does not read holes that both have, because they may be terabytes long.
func sameContent(ctx context.Context, fileA, fileB *ext4.Info, buffer []byte) (bool, error) {
	if fileA.Size != fileB.Size {
		return false, nil
	}
	if fileA.Size == 0 {
		return true, nil
	}
	a, errA := fileA.Open()
	b, errB := fileB.Open()
	if err := errors.Join(errA, errB); err != nil {
		return false, err
	}
	spans := dataSpans(a)
	if other := dataSpans(b); !slices.Equal(spans, other) {
		spans = append(spans, other...)
	}
	half := int64(len(buffer) / 2)
	for _, span := range spans {
		for at, end := span.Offset, span.Offset+span.Length; at < end; at += half {
			x, y := buffer[:min(half, end-at)], buffer[half:][:min(half, end-at)]
			_, errA := a.ReadAt(x, at)
			_, errB := b.ReadAt(y, at)
			if err := errors.Join(context.Cause(ctx), errA, errB); err != nil {
				return false, fmt.Errorf("compare %s: %w", fileA.Path, err)
			}
			if !bytes.Equal(x, y) {
				return false, nil
			}
		}
	}
	return true, nil
}

// dataSpans returns what lies between a file's holes.
func dataSpans(f *ext4.File) []tree.Span {
	var spans []tree.Span
	var at int64
	for _, hole := range append(f.Holes(), tree.Span{Offset: f.Size()}) {
		spans = append(spans, tree.Span{Offset: at, Length: hole.Offset - at})
		at = hole.Offset + hole.Length
	}
	return spans
}

// errStopped ends a walk early.
var errStopped = errors.New("the walk was stopped")

// diskWalk iterates over a disk's files.
type diskWalk struct {
	// at is the current file. It is nil after the last one, or after an error.
	at   *ext4.Info
	err  error
	next func() (*ext4.Info, bool)
	stop func()
}

func startWalk(ctx context.Context, d format.Disk, which string) (*diskWalk, error) {
	root, err := d.Root()
	if err != nil {
		return nil, err
	}
	w := &diskWalk{}
	w.next, w.stop = iter.Pull(func(yield func(*ext4.Info) bool) {
		err := root.Walk(ctx, "/", func(e *ext4.Info) error {
			if !yield(e) {
				return errStopped
			}
			return nil
		})
		if err != nil {
			w.err = fmt.Errorf("the %s image: %w", which, err)
		}
	})
	w.advance()
	return w, nil
}

func (w *diskWalk) advance() { w.at, _ = w.next() }

// compare is negative if w is behind other. A directory's content comes before a longer name next to it: /a/b before /a.b.
func (w *diskWalk) compare(other *diskWalk) int {
	switch {
	case w.at == nil:
		return 1
	case other.at == nil:
		return -1
	}
	return slices.Compare(strings.Split(w.at.Path, "/"), strings.Split(other.at.Path, "/"))
}
