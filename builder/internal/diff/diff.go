// Package diff compares images, bundles, manifests and locks. It turns each side into sections of named, versioned
// items and compares those. It also compares the files of two disks or two bundles, because a manifest does not
// show changes that were made after the build.
package diff

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/inspect"
	"github.com/nodebake/nodebake/builder/internal/scan"
	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/builder/internal/uki"
)

const mib = 1 << 20

// Compare compares the files at two paths, and with a scanner also their advisories.
func Compare(ctx context.Context, fromPath, toPath string, scanner *scan.Scanner) (*Differences, error) {
	from, err := source.Open(ctx, fromPath)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	to, err := source.Open(ctx, toPath)
	if err != nil {
		return nil, err
	}
	defer to.Close()

	d, err := compareFiles(ctx, from, to)
	if err != nil || scanner == nil {
		return d, err
	}
	if d.Advisories, err = scanner.Compare(ctx, from, to); err != nil {
		return nil, err
	}
	return d, nil
}

func compareFiles(ctx context.Context, from, to *source.File) (_ *Differences, err error) {
	a, b := newSide(from), newSide(to)
	if a.Disk != nil && b.Disk != nil {
		return compareDisks(ctx, a, b)
	}
	d := compareSections(a, b)
	switch {
	case a.Bundle != nil && b.Bundle != nil:
		if d.Files, err = bundleFiles(ctx, from, to); err != nil {
			return nil, err
		}
	case a.Format == source.Manifest && b.Format == source.Manifest: // The layers' digests cover every file.
	default:
		d.skip("files", "that takes two disks or two bundles")
	}
	return d.finish(a, b), nil
}

// Locks compares two versions of one lock.
func Locks(from, to *source.File) *Differences {
	a, b := newSide(from), newSide(to)
	return compareSections(a, b).finish(a, b)
}

// side is one of the two files, with the sections that it records.
type side struct {
	*source.File
	sections sections
}

func newSide(f *source.File) side {
	switch {
	case f.Lock != nil:
		return side{f, lockSections(f.Lock)}
	case f.Bundle != nil:
		return side{f, bundleSections(f.Bundle)}
	}
	return side{f, manifestSections(f.Manifest)}
}

// addDisk adds what lies outside a disk's file systems, and returns the end of its last partition.
func (s side) addDisk(ctx context.Context) (end int64, err error) {
	disk, binary, err := inspect.Boot(s.Disk.Disk)
	if err != nil {
		return 0, s.Wrap(ctx, err)
	}
	bare, err := uki.Bare(binary)
	if err != nil {
		return 0, s.Wrap(ctx, err)
	}
	s.sections.addDisk(disk, bare)
	last := slices.MaxFunc(disk.Partitions, func(p, q inspect.Partition) int { return cmp.Compare(p.Offset, q.Offset) })
	return last.Offset + last.Size, nil
}

// description names the kind of file in a sentence.
func (s side) description() string {
	if s.Disk != nil {
		return "a disk image"
	}
	return "a " + s.Format
}

// document returns the kind of the side's document, and its lock or manifest in canonical form.
func (s side) document() (kind string, data []byte) {
	kind = s.Format
	if s.Disk != nil {
		kind = source.Manifest
	}
	// Marshaling cannot fail for these types.
	if s.Lock != nil {
		data, _ = s.Lock.Marshal()
	} else {
		data, _ = s.Manifest.Marshal()
	}
	return kind, data
}

func compareDisks(ctx context.Context, a, b side) (*Differences, error) {
	if _, err := a.addDisk(ctx); err != nil {
		return nil, err
	}
	end, err := b.addDisk(ctx)
	if err != nil {
		return nil, err
	}
	d := compareSections(a, b)
	same, err := samePartitions(ctx, a.Disk.Disk, b.Disk.Disk, end)
	if err != nil {
		return nil, err
	}
	if same {
		return d.finish(a, b), nil
	}
	if d.Files, err = DiskFiles(ctx, a.Disk.Disk, b.Disk.Disk); err != nil {
		return nil, err
	}
	if d.empty() {
		d.Changes = []Change{{Section: sectionDisk, Name: "bytes outside the files", Kind: Changed}}
	}
	return d.finish(a, b), nil
}

// samePartitions compares the bytes from the first partition up to end.
// It leaves out the partition tables at both ends, which change when a format pads the disk.
func samePartitions(ctx context.Context, a, b format.Disk, end int64) (bool, error) {
	if end > min(a.Size, b.Size) {
		return false, nil
	}
	size := max(0, end-mib)
	return a.Section(mib, size).Equal(ctx, b.Section(mib, size))
}

func compareSections(a, b side) *Differences {
	d := &Differences{From: a.Source, To: b.Source}
	switch {
	case a.Lock != nil || b.Lock != nil:
		a.sections.dropPlaceholder()
		b.sections.dropPlaceholder()
	case (a.Bundle == nil) != (b.Bundle == nil):
		d.skipBundleDifferences(a.sections, b.sections)
	}
	for _, section := range sectionOrder {
		from, inA := a.sections[section]
		to, inB := b.sections[section]
		switch {
		case inA && inB:
			d.Changes = append(d.Changes, compareItems(section, from, to)...)
		case inA:
			d.skip(section, "not recorded in "+b.description())
		case inB:
			d.skip(section, "not recorded in "+a.description())
		}
	}
	return d
}

// skipBundleDifferences drops what always differs between a bundle and an image, even one of the same recipe.
func (d *Differences) skipBundleDifferences(a, b sections) {
	packaged := map[string]bool{}
	for _, c := range slices.Concat(a[sectionComponents], b[sectionComponents]) {
		if c.version == "" && c.digest == "" {
			packaged[c.name] = true
		}
	}
	for _, s := range []sections{a, b} {
		delete(s, sectionLayers)
		s[sectionComponents] = slices.DeleteFunc(s[sectionComponents], func(c item) bool { return packaged[c.name] })
	}
	if len(packaged) > 0 {
		d.skip(sectionComponents, "only those that a bundle takes from the machine's packages")
	}
	d.skip(sectionLayers, "a bundle's are not an image's")
}

func (d *Differences) skip(section, reason string) {
	d.NotCompared = append(d.NotCompared, NotCompared{section, reason})
}

func (d *Differences) empty() bool { return len(d.Changes) == 0 && len(d.Files) == 0 }

// finish sets Same. It first looks for a difference between the documents in a field that no section covers.
func (d *Differences) finish(a, b side) *Differences {
	if d.empty() {
		kindA, dataA := a.document()
		kindB, dataB := b.document()
		if kindA == kindB && !bytes.Equal(dataA, dataB) {
			d.Changes = []Change{{Section: sectionDocument, Name: "other fields of the " + kindA, Kind: Changed}}
		}
	}
	d.Same = d.empty()
	// An empty list must be [] in JSON, not null.
	d.Changes = append([]Change{}, d.Changes...)
	d.Files = append([]FileChange{}, d.Files...)
	d.NotCompared = append([]NotCompared{}, d.NotCompared...)
	return d
}
