package format

import (
	"context"
	"slices"
)

// Section returns a range of the disk, such as a partition, as a disk of its own.
func (d Disk) Section(offset, size int64) Disk {
	part := Disk{Size: size}
	for _, e := range d.after(offset) {
		if start, end := max(e.start, offset), min(e.end, offset+size); start < end {
			part.extents = append(part.extents, extent{start - offset, end - offset, e.source, e.from + start - e.start})
		}
	}
	return part
}

// FirstNonZero returns the offset of the first byte in [start, end) that is not zero, or else end. It reads no holes.
func (d Disk) FirstNonZero(ctx context.Context, start, end int64) (int64, error) {
	var buffer []byte
	for at := start; !d.isHole(at, end) && at < end; {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		if buffer == nil {
			buffer = make([]byte, min(end-start, mib/4))
		}
		e := d.after(at)[0]
		at = max(at, e.start)
		part := buffer[:min(int64(len(buffer)), end-at, e.end-at)]
		if _, err := d.ReadAt(part, at); err != nil {
			return 0, err
		}
		if !isZero(part) {
			return at + int64(slices.IndexFunc(part, func(b byte) bool { return b != 0 })), nil
		}
		at += int64(len(part))
	}
	return end, nil
}
