package disk

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
)

// Sparse is a disk that need not read its holes.
type Sparse interface {
	io.ReaderAt
	// FirstNonZero returns the offset of the first byte in [start, end) that is not zero, or else end.
	FirstNonZero(ctx context.Context, start, end int64) (int64, error)
}

// span is the range [start, end) of a disk.
type span struct{ start, end int64 }

func (s span) size() int64 { return s.end - s.start }

// region is a span that must hold want, and zeros after that.
type region struct {
	name string
	span
	want []byte
}

// Check accounts for every byte of the disk that t describes, except the UKI's content and the partitions other than
// the ESP. serial is the ESP's. It reports each corrupt region once, and returns an error if it cannot get that far.
func (t *Table) Check(ctx context.Context, d Sparse, size int64, serial uint32, report func(problem string)) error {
	regions, err := t.gptRegions(size)
	if err != nil {
		return err
	}
	if err := compare(ctx, d, regions, report); err != nil {
		return err
	}
	v, uki, err := t.findUKI(d)
	if err != nil {
		return err
	}
	regions, err = v.regions(uki, serial)
	if err != nil {
		return fmt.Errorf("check the EFI system partition: %w", err)
	}
	return compare(ctx, d, regions, report)
}

// gptRegions covers all but the partitions. Checksums have already vouched for what t says,
// and the specification leaves only one way to encode that.
func (t *Table) gptRegions(size int64) ([]region, error) {
	primary, backup, err := encodeGPT(size, t.UUID, t.Partitions)
	if err != nil {
		return nil, err
	}
	var used []span
	for _, p := range t.Partitions {
		used = append(used, span{p.Offset, p.Offset + p.Size})
	}
	return append([]region{
		{"the protective MBR", span{0, sectorSize}, primary.Data[:sectorSize]},
		{"the primary partition table", span{sectorSize, primaryGPTSize}, primary.Data[sectorSize:]},
		{"the backup partition table", span{backup.Offset, size}, backup.Data},
	}, gaps("the space outside the partitions", span{primaryGPTSize, backup.Offset}, used)...), nil
}

// gaps returns a region of zeros for each part of whole that is not used.
func gaps(name string, whole span, used []span) []region {
	slices.SortFunc(used, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var regions []region
	at := whole.start
	for _, s := range append(used, span{whole.end, whole.end}) {
		if at < s.start {
			regions = append(regions, region{name: name, span: span{at, s.start}})
		}
		at = max(at, s.end)
	}
	return regions
}

func compare(ctx context.Context, d Sparse, regions []region, report func(string)) error {
	for _, r := range regions {
		at, err := r.firstDifference(ctx, d)
		if err != nil {
			return fmt.Errorf("read %s: %w", r.name, err)
		}
		if at < r.end {
			report(fmt.Sprintf("%s is not as it was written: see byte %d of the disk", r.name, at))
		}
	}
	return nil
}

// firstDifference returns the offset of the first wrong byte, or else the region's end.
func (r region) firstDifference(ctx context.Context, d Sparse) (int64, error) {
	got := make([]byte, len(r.want))
	if _, err := io.ReadFull(io.NewSectionReader(d, r.start, r.size()), got); err != nil {
		return 0, err
	}
	for i := range got {
		if got[i] != r.want[i] {
			return r.start + int64(i), nil
		}
	}
	return d.FirstNonZero(ctx, r.start+int64(len(got)), r.end)
}
