// Package output writes a build's files into its output directory: the disk in each format, the bundle, the manifest,
// the SBOMs, the provenance, its envelope and SHA256SUMS. It skips files that are up to date, gives the others their names
// only when all are complete, and then removes what an earlier build of the image wrote and this one does not.
package output

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/nodebake/nodebake/builder/internal/attestation"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/internal/build/inventory"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

// Product is a disk, a bundle or both, ready to be written.
type Product struct {
	// Disk and Bundle are nil unless Formats, the recipe's, asks for them.
	Disk    Disk
	Bundle  *layers.BundlePlan
	Formats []string

	// The rest goes into the records.
	Manifest *manifests.Manifest
	Contents inventory.Contents
	Lock     *manifests.Lock
	Agent    []byte
}

// Disk is a raw disk that is ready to be written; see assemble.Image.
type Disk interface {
	Inputs() string
	ContentSize() int64
	Write(ctx context.Context, f *os.File, advance func(int64)) error
	Patch(ctx context.Context, f *os.File, advance func(int64)) error
}

// Options are the settings of Write.
type Options struct {
	Dir string
	// These ask for the optional records.
	CycloneDX, Provenance, Checksums bool
	// ProvenanceKey, if set, asks for the provenance and its signed envelope.
	ProvenanceKey *attestation.PrivateKey

	Cache    *cache.Cache
	Progress progress.Func
	Log      *slog.Logger
}

// File is one output of a build.
type File struct {
	// Format is one of the recipe's formats, or "manifest", "spdx", "cyclonedx", "provenance", "dsse" or "checksums".
	Format string
	Path   string
	Size   int64
	// Took is the time that it took to write.
	Took time.Duration
	// Unchanged reports that an earlier build had written exactly this file, so it was not written again.
	Unchanged bool
}

// kind is a kind of file that is named after the image.
type kind struct{ format, suffix string }

var (
	bundleKind     = kind{bundle.Format, bundle.Suffix}
	manifestKind   = kind{source.Manifest, ".manifest.json"}
	spdxKind       = kind{"spdx", ".spdx.json"}
	cycloneDXKind  = kind{"cyclonedx", ".cdx.json"}
	provenanceKind = kind{"provenance", ".provenance.json"}
	envelopeKind   = kind{"dsse", attestation.Suffix}
)

func allKinds() []kind {
	var kinds []kind
	for _, f := range format.All {
		kinds = append(kinds, kind{f.Name, f.Suffix})
	}
	return append(kinds, bundleKind, manifestKind, spdxKind, cycloneDXKind, provenanceKind, envelopeKind)
}

// Suffixes returns every suffix that may follow an image's name in the name of an output.
func Suffixes() []string {
	var suffixes []string
	for _, k := range allKinds() {
		suffixes = append(suffixes, k.suffix)
	}
	return suffixes
}

// Write writes a product's files and returns them. If it fails, the directory is left as it was.
func Write(ctx context.Context, p Product, o Options) ([]File, error) {
	b, err := newBatch(o)
	if err != nil {
		return nil, err
	}
	defer b.close()
	name := p.Manifest.Name
	if p.Disk != nil {
		if err := addDisks(ctx, b, name, p.Disk, p.Formats); err != nil {
			return nil, err
		}
	}
	if p.Bundle != nil {
		if err := addBundle(ctx, b, p.Bundle); err != nil {
			return nil, err
		}
	}
	if err := addRecords(ctx, b, p); err != nil {
		return nil, err
	}
	old := findLeftovers(ctx, b, name)
	unlock, err := updateChecksums(ctx, b, old)
	if err != nil {
		return nil, err
	}
	defer unlock()
	files, err := b.commit(ctx)
	if err != nil {
		return nil, err
	}
	old.remove(b.stamps, o.Log)
	return files, nil
}

func addBundle(ctx context.Context, b *batch, plan *layers.BundlePlan) error {
	e := b.add(ctx, bundleKind.format, plan.Manifest.Name+bundleKind.suffix, plan.Inputs)
	if e.Unchanged {
		return nil
	}
	return b.writeLarge(ctx, e, plan.Size, func(ctx context.Context, f *os.File, advance func(int64)) error {
		return plan.Write(ctx, f, advance)
	})
}
