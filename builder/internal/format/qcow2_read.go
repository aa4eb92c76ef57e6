package format

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// qcowMaxTable is QEMU's own limit on the entries of the L1 table.
const qcowMaxTable = 4 << 20

const convertHint = `; convert it with "qemu-img convert -O raw"`

func (h qcowHeader) check() error {
	const dirty, otherCompression = 1 << 0, 1 << 3 // neither matters to this reader
	switch {
	case h.Version != 2 && h.Version != 3:
		return fmt.Errorf("it has the version %d", h.Version)
	case h.BackingOffset != 0:
		return errors.New("it has a backing file" + convertHint)
	case h.Encryption != 0:
		return errors.New("it is encrypted" + convertHint)
	case h.Version == 3 && h.Incompatible&^(dirty|otherCompression) != 0:
		return errors.New("it is marked as damaged, or has a feature that nodebake does not read" + convertHint)
	case h.Size > maxSize:
		return errTooLarge
	case h.ClusterBits < 9 || h.ClusterBits > 21 || h.L1Entries > qcowMaxTable || h.L1Offset&^qcowOffset != 0 ||
		uint64(h.L1Entries)<<(2*h.ClusterBits-3) < h.Size:
		return errors.New("its header is damaged")
	}
	return nil
}

func openQCOW2(ctx context.Context, file *os.File, fileSize int64) (Disk, error) {
	var h qcowHeader
	if err := decodeAt(file, 0, &h); err != nil {
		return Disk{}, err
	}
	if err := h.check(); err != nil {
		return Disk{}, err
	}
	d := Disk{Size: int64(h.Size)}
	cluster := int64(1) << h.ClusterBits
	span := cluster / 8 * cluster
	l1, l2 := make([]uint64, ceilDiv(d.Size, span)), make([]uint64, cluster/8)
	if err := decodeAt(file, int64(h.L1Offset), l1); err != nil {
		return Disk{}, fmt.Errorf("read its L1 table: %w", err)
	}
	// Tables that share clusters could make a small file take any amount of time and memory.
	unused := ceilDiv(fileSize, cluster)
	for i, table := range l1 {
		if table&qcowOffset == 0 {
			continue
		}
		if ctx.Err() != nil {
			return Disk{}, context.Cause(ctx)
		}
		if err := decodeAt(file, int64(table&qcowOffset), l2); err != nil {
			return Disk{}, fmt.Errorf("read an L2 table: %w", err)
		}
		unused--
		for j, entry := range l2 {
			start, from := int64(i)*span+int64(j)*cluster, int64(entry&qcowOffset)
			end := min(start+cluster, d.Size)
			switch {
			case entry&qcowCompressed != 0:
				return Disk{}, errors.New("it is compressed" + convertHint)
			case entry&qcowZero != 0 || from == 0 || start >= end:
				continue
			case from+end-start > fileSize:
				return Disk{}, errors.New("it was cut short")
			}
			unused--
			if n := len(d.extents) - 1; n >= 0 && d.extents[n].end == start && d.extents[n].from+start-d.extents[n].start == from {
				d.extents[n].end = end
			} else {
				d.extents = append(d.extents, extent{start, end, file, from})
			}
		}
		if unused < 0 {
			return Disk{}, errors.New("its tables are damaged")
		}
	}
	return d, nil
}
