package builder

import (
	"context"

	"github.com/nodebake/nodebake/builder/internal/diff"
)

// The result of Diff, and its parts. As JSON it is what "nodebake diff --json" prints.
type (
	// Differences lists what changed from one image, bundle, manifest or lock to another.
	// Its text comes from the files, and may have control characters.
	Differences = diff.Differences
	// Change is one difference, such as an upgraded package.
	Change = diff.Change
	// ChangeKind says how something differs.
	ChangeKind = diff.Kind
	// FileChange is a path that was Added, Removed or Changed.
	FileChange = diff.FileChange
	// NotCompared is a section, or "files", that could not be compared.
	NotCompared = diff.NotCompared
)

// The kinds of change.
const (
	Added      = diff.Added
	Removed    = diff.Removed
	Upgraded   = diff.Upgraded
	Downgraded = diff.Downgraded
	// Rebuilt is the same version with another digest.
	Rebuilt = diff.Rebuilt
	// Changed is any other difference, such as between values that have no order.
	Changed = diff.Changed
)

// Diff compares two files, each a disk image of any format, a bundle, a manifest or a lock. It needs no
// privilege. Two disks, or two bundles, are also compared file by file, whatever their manifests say.
func Diff(ctx context.Context, from, to string) (*Differences, error) {
	return diff.Compare(ctx, from, to, nil)
}

// DiffAdvisories is Diff, and also sets the result's Advisories. It does not use o.Ignore.
func DiffAdvisories(ctx context.Context, from, to string, o ScanOptions) (*Differences, error) {
	scanner, err := o.scanner(o.Advisories)
	if err != nil {
		return nil, err
	}
	defer scanner.Close()
	d, err := diff.Compare(ctx, from, to, scanner)
	return d, o.explain(ctx, err)
}
