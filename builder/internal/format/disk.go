// Package format writes a raw disk in the formats that clouds and hypervisors
// take, and reads each of them back. What it writes depends on the disk's
// content alone, and not on where the host's file system keeps holes.
package format

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/nodebake/nodebake/builder/internal/disk"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// Disk is a raw disk that knows where it can only hold zeros. It is safe for concurrent use.
type Disk struct {
	Size int64
	// extents are in order, and do not overlap. All else reads as zeros.
	extents []extent
}

// extent is the range [start, end) of a disk, which is in source from the offset from.
type extent struct {
	start, end int64
	source     io.ReaderAt
	from       int64
}

// after returns the extents that end after an offset.
func (d Disk) after(offset int64) []extent {
	return d.extents[sort.Search(len(d.extents), func(i int) bool { return d.extents[i].end > offset }):]
}

// isHole reports whether [start, end) is known to be zeros without reading it.
func (d Disk) isHole(start, end int64) bool {
	rest := d.after(start)
	return len(rest) == 0 || rest[0].start >= end
}

// ReadAt implements io.ReaderAt.
func (d Disk) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, fmt.Errorf("read at the offset %d", offset)
	}
	n := max(0, min(int64(len(p)), d.Size-offset))
	at, end := offset, offset+n
	for _, e := range d.after(offset) {
		if e.start >= end {
			break
		}
		start, stop := max(e.start, at), min(e.end, end)
		clear(p[at-offset : start-offset])
		if got, err := e.source.ReadAt(p[start-offset:stop-offset], e.from+start-e.start); int64(got) < stop-start {
			if err == io.EOF {
				err = io.ErrUnexpectedEOF
			}
			return 0, fmt.Errorf("read the disk at %d: %w", start, err)
		}
		at = stop
	}
	clear(p[at-offset : n])
	if n < int64(len(p)) {
		return int(n), io.EOF
	}
	return int(n), nil
}

// with returns the disk with data in place of what it has at an offset.
func (d Disk) with(offset int64, data []byte) Disk {
	end := offset + int64(len(data))
	var before, after []extent
	for _, e := range d.extents {
		if e.start < offset {
			before = append(before, extent{e.start, min(e.end, offset), e.source, e.from})
		}
		if start := max(e.start, end); e.end > end {
			after = append(after, extent{start, e.end, e.source, e.from + start - e.start})
		}
	}
	return Disk{max(d.Size, end), slices.Concat(before, []extent{{offset, end, bytes.NewReader(data), 0}}, after)}
}

// Pad returns the disk enlarged to a multiple of unit, with its backup partition table moved to the new end.
func (d Disk) Pad(unit int64) (Disk, error) {
	size := (d.Size + unit - 1) / unit * unit
	if size == d.Size {
		return d, nil
	}
	pieces, err := disk.Enlarge(d, d.Size, size)
	if err != nil {
		return Disk{}, fmt.Errorf("pad the disk to a multiple of %d MiB: %w", unit/mib, err)
	}
	d.Size = size
	for _, p := range pieces {
		d = d.with(p.Offset, p.Data)
	}
	return d, nil
}

// Runs visits, in order, what is left of the disk without its blocks of grain bytes that are all zeros.
// A run never crosses a multiple of most, which is a multiple of grain. data is valid only during the call.
func (d Disk) Runs(ctx context.Context, grain, most int64, visit func(offset int64, data []byte) error) error {
	buffer := make([]byte, most)
	for at := int64(0); ; at += most {
		rest := d.after(at)
		if len(rest) == 0 {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		at = max(at, rest[0].start/most*most)
		window := buffer[:min(most, d.Size-at)]
		if _, err := d.ReadAt(window, at); err != nil {
			return err
		}
		if err := runsIn(window, at, grain, visit); err != nil {
			return err
		}
	}
}

func runsIn(data []byte, offset, grain int64, visit func(offset int64, data []byte) error) error {
	size := int64(len(data))
	for start := int64(0); start < size; start += grain {
		end := start
		for end < size && !isZero(data[end:min(end+grain, size)]) {
			end = min(end+grain, size)
		}
		if end > start {
			if err := visit(offset+start, data[start:end]); err != nil {
				return err
			}
		}
		start = end
	}
	return nil
}

func isZero(b []byte) bool {
	// Comparing the slice with itself, shifted, runs at the speed of memory.
	const step = 64
	var zeros [step]byte
	n := min(len(b), step)
	return bytes.Equal(b[:n], zeros[:n]) && bytes.Equal(b[n:], b[:len(b)-n])
}

// SHA256 returns, in hex, what sha256sum prints for the raw disk. advance is given the length of each further part.
func (d Disk) SHA256(ctx context.Context, advance func(int64)) (string, error) {
	h := sha256.New()
	buffer := make([]byte, mib)
	for at := int64(0); at < d.Size; at += mib {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		part := buffer[:min(mib, d.Size-at)]
		if _, err := d.ReadAt(part, at); err != nil {
			return "", err
		}
		h.Write(part)
		advance(int64(len(part)))
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}
