package builder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// errEnough ends a walk early.
var errEnough = errors.New("enough was seen")

func sameContent(ctx context.Context, pathA, pathB string) (bool, error) {
	var disks [2]export.Disk
	for i, path := range []string{pathA, pathB} {
		f, err := os.Open(path)
		if err != nil {
			return false, err
		}
		defer f.Close()
		if disks[i], err = export.FromFile(f); err != nil {
			return false, err
		}
	}
	if disks[0].Size != disks[1].Size {
		return false, nil
	}
	return sameRange(ctx, disks[0], disks[1], 0, disks[0].Size)
}

// sameRange reports whether two disks have the same bytes in [start, end).
func sameRange(ctx context.Context, a, b export.Disk, start, end int64) (bool, error) {
	if end > min(a.Size, b.Size) {
		return false, nil
	}
	buffer := make([]byte, mib)
	// Each one's data is held against the other, so that the holes that they share are never read.
	for _, pair := range [][2]export.Disk{{a, b}, {b, a}} {
		err := pair[0].Runs(ctx, mib, mib, func(offset int64, data []byte) error {
			from, to := max(start, offset), min(end, offset+int64(len(data)))
			if from >= to {
				return nil
			}
			n, err := pair[1].ReadAt(buffer[:to-from], from)
			if err == nil && !bytes.Equal(buffer[:n], data[from-offset:to-offset]) {
				return errEnough
			}
			return err
		})
		if errors.Is(err, errEnough) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// differingFiles has a line for each path that differs between two builds.
func differingFiles(ctx context.Context, imageA, imageB string) (lines []string, _ error) {
	var disks [2]export.Disk
	for i, path := range []string{imageA, imageB} {
		f, err := export.Open(ctx, path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		disks[i] = f.Disk
	}
	changes, err := changedFiles(ctx, disks[0], disks[1])
	for _, c := range changes {
		switch {
		case c.Path == manifests.ManifestPath, c.Path == paths.FileList: // they have the others' digests
		case c.Kind == Removed:
			lines = append(lines, c.Path+": only in the first")
		case c.Kind == Added:
			lines = append(lines, c.Path+": only in the second")
		default:
			lines = append(lines, c.Path+": "+strings.Join(c.What, ", "))
		}
	}
	return lines, err
}

// changedFiles walks two disks side by side, so that it holds only the differences in memory.
func changedFiles(ctx context.Context, diskA, diskB export.Disk) (changes []FileChange, _ error) {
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
			same := a.at.Size == b.at.Size
			if same && a.at.Size > 0 {
				if same, err = sameFile(ctx, a.at, b.at, buffer); err != nil {
					return nil, err
				}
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

// sameFile compares two files of one size. Holes that both have are not read, since they may be terabytes long.
func sameFile(ctx context.Context, fileA, fileB *ext4.Info, buffer []byte) (bool, error) {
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
func dataSpans(f *ext4.File) (spans []tree.Span) {
	var at int64
	for _, hole := range append(f.Holes(), tree.Span{Offset: f.Size()}) {
		spans, at = append(spans, tree.Span{Offset: at, Length: hole.Offset - at}), hole.Offset+hole.Length
	}
	return spans
}

// diskWalk goes through a disk's files one at a time.
type diskWalk struct {
	// at is nil after the last file, or an error.
	at   *ext4.Info
	err  error
	next func() (*ext4.Info, bool)
	stop func()
}

func startWalk(ctx context.Context, d export.Disk, which string) (*diskWalk, error) {
	root, err := d.Root()
	if err != nil {
		return nil, err
	}
	w := &diskWalk{}
	w.next, w.stop = iter.Pull(func(yield func(*ext4.Info) bool) {
		err := root.Walk(ctx, "/", func(e *ext4.Info) error {
			if !yield(e) {
				return errEnough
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

// compare says which walk is behind. A folder's content comes before a longer name beside it: /a/b before /a.b.
func (w *diskWalk) compare(other *diskWalk) int {
	switch {
	case w.at == nil:
		return 1
	case other.at == nil:
		return -1
	}
	return slices.Compare(strings.Split(w.at.Path, "/"), strings.Split(other.at.Path, "/"))
}
