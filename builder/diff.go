package builder

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	boot "github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/manifests"
)

// Differences says what changed from one image, bundle, manifest or lock to another.
// Its text is the files' own, and may have control characters.
type Differences struct {
	From Source `json:"from"`
	To   Source `json:"to"`
	// Same says that nothing differs of what could be compared.
	Same bool `json:"same"`
	// Changes are in the order of their sections, and then by name.
	Changes []Change `json:"changes"`
	// Files are the paths that differ between two disks, or the members that do between two bundles.
	Files       []FileChange  `json:"files"`
	NotCompared []NotCompared `json:"notCompared"`
}

// Change is one difference.
type Change struct {
	// Section is one of image, system, kernel, kubernetes, components, packages, mounterPackages, images,
	// downloads, features, kernelArgs, install, layers, disk and document.
	Section string     `json:"section"`
	Name    string     `json:"name"`
	Kind    ChangeKind `json:"change"`
	// Field names what changed about the thing, if that is neither its version nor its digest.
	Field string `json:"field,omitempty"`
	// From and To are versions, tags or values.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// FromDigest and ToDigest start with "sha256:".
	FromDigest string `json:"fromDigest,omitempty"`
	ToDigest   string `json:"toDigest,omitempty"`
}

// ChangeKind says how something differs.
type ChangeKind string

// The kinds of change.
const (
	Added      ChangeKind = "added"
	Removed    ChangeKind = "removed"
	Upgraded   ChangeKind = "upgraded"
	Downgraded ChangeKind = "downgraded"
	// Rebuilt is the same version with another digest.
	Rebuilt ChangeKind = "rebuilt"
	// Changed is any other difference, such as between values that have no order.
	Changed ChangeKind = "changed"
)

// FileChange is a path that was Added, Removed or Changed.
type FileChange struct {
	Path string     `json:"path"`
	Kind ChangeKind `json:"change"`
	// What lists, for a changed path, which of type, content, target, device, mode, owner, xattrs and time differ.
	What []string `json:"what,omitempty"`
}

// NotCompared is a section, or "files", of which nothing can be said.
type NotCompared struct {
	Section string `json:"section"`
	Reason  string `json:"reason"`
}

// Diff compares two files, each a disk image of any format, a bundle, a manifest or a lock. It needs no
// privilege. Two disks, or two bundles, are also compared file by file, whatever their manifests say.
func Diff(ctx context.Context, from, to string) (*Differences, error) {
	var sources [2]*openedSource
	var facts [2]diffFacts
	for i, path := range []string{from, to} {
		s, err := openSource(ctx, path)
		if err != nil {
			return nil, err
		}
		defer s.close()
		sources[i], facts[i] = s, s.facts()
	}
	a, b := sources[0], sources[1]
	if a.disk != nil && b.disk != nil {
		return diffDisks(ctx, sources, facts)
	}
	d := diffSections(a, b, facts[0], facts[1])
	if a.bundle != nil && b.bundle != nil {
		var err error
		if d.Files, err = changedMembers(ctx, a, b); err != nil {
			return nil, err
		}
	} else {
		d.skipFiles(a, b)
	}
	return d.conclude(a, b), nil
}

// diffLocks is Diff for two states of the lock in one file.
func diffLocks(file string, from, to *manifests.Lock) *Differences {
	source := Source{Path: file, Format: lockFormat}
	a, b := &openedSource{Source: source, lock: from}, &openedSource{Source: source, lock: to}
	return diffSections(a, b, a.facts(), b.facts()).conclude(a, b)
}

func diffDisks(ctx context.Context, sources [2]*openedSource, facts [2]diffFacts) (*Differences, error) {
	var last Partition
	for i, s := range sources {
		in, uki, err := inspectBoot(s.disk.Disk)
		if err == nil {
			uki, err = boot.Bare(uki)
		}
		if err != nil {
			return nil, s.fail(ctx, err)
		}
		facts[i].addDisk(in, uki)
		last = slices.MaxFunc(in.Partitions, func(p, q Partition) int { return cmp.Compare(p.Offset, q.Offset) })
	}
	a, b := sources[0], sources[1]
	d := diffSections(a, b, facts[0], facts[1])
	// A format may pad the disk, which changes the partition tables at both of its ends.
	same, err := sameRange(ctx, a.disk.Disk, b.disk.Disk, mib, last.Offset+last.Size)
	if err == nil && !same {
		d.Files, err = changedFiles(ctx, a.disk.Disk, b.disk.Disk)
	}
	if err != nil {
		return nil, err
	}
	if !same && len(d.Changes)+len(d.Files) == 0 {
		d.Changes = append(d.Changes, Change{Section: sectionDisk, Name: "bytes outside the files", Kind: Changed})
	}
	return d.conclude(a, b), nil
}

func diffSections(a, b *openedSource, from, to diffFacts) *Differences {
	d := &Differences{From: a.Source, To: b.Source}
	switch {
	case a.lock != nil || b.lock != nil:
		from.dropPlaceholder()
		to.dropPlaceholder()
	case (a.bundle == nil) != (b.bundle == nil):
		d.leaveOutTheMachine(from, to)
	}
	for _, section := range diffOrder() {
		x, inA := from[section]
		y, inB := to[section]
		switch {
		case inA && inB:
			d.Changes = append(d.Changes, diffItems(section, x, y)...)
		case inA:
			d.skip(section, "not recorded in "+b.kind())
		case inB:
			d.skip(section, "not recorded in "+a.kind())
		}
	}
	return d
}

// leaveOutTheMachine drops what would set a bundle apart from any image, even one of the same recipe.
func (d *Differences) leaveOutTheMachine(from, to diffFacts) {
	packaged := map[string]bool{}
	for _, c := range slices.Concat(from[sectionComponents], to[sectionComponents]) {
		if c.version == "" && c.digest == "" {
			packaged[c.name] = true
		}
	}
	for _, facts := range []diffFacts{from, to} {
		delete(facts, sectionLayers)
		facts[sectionComponents] = slices.DeleteFunc(facts[sectionComponents], func(c diffItem) bool { return packaged[c.name] })
	}
	if len(packaged) > 0 {
		d.skip(sectionComponents, "only those that a bundle takes from the machine's packages")
	}
	d.skip(sectionLayers, "a bundle's are not an image's")
}

// skipFiles is silent about two manifests, whose layers cover every file.
func (d *Differences) skipFiles(a, b *openedSource) {
	if a.Format != manifestFormat || b.Format != manifestFormat {
		d.skip("files", "that takes two disks or two bundles")
	}
}

func (d *Differences) skip(section, reason string) {
	d.NotCompared = append(d.NotCompared, NotCompared{section, reason})
}

// conclude also catches documents that differ where no section looks.
func (d *Differences) conclude(a, b *openedSource) *Differences {
	if len(d.Changes) == 0 && len(d.Files) == 0 && a.documentKind() == b.documentKind() && !bytes.Equal(a.document(), b.document()) {
		d.Changes = []Change{{Section: sectionDocument, Name: "other fields of the " + a.documentKind(), Kind: Changed}}
	}
	d.Same = len(d.Changes) == 0 && len(d.Files) == 0
	// In JSON an empty list is [], and not null.
	d.Changes, d.Files, d.NotCompared = append([]Change{}, d.Changes...), append([]FileChange{}, d.Files...), append([]NotCompared{}, d.NotCompared...)
	return d
}

func (s *openedSource) kind() string {
	if s.disk != nil {
		return "a disk image"
	}
	return "a " + s.Format
}

func (s *openedSource) documentKind() string {
	if s.disk != nil {
		return manifestFormat
	}
	return s.Format
}

// document is the lock or manifest in its usual form. What was read from JSON can be written as JSON.
func (s *openedSource) document() (data []byte) {
	if s.lock != nil {
		data, _ = s.lock.Marshal()
	} else {
		data, _ = s.manifest.Marshal()
	}
	return data
}
