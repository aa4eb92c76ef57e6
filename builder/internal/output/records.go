package output

import (
	"context"

	"github.com/nodebake/nodebake/builder/internal/sbom"
)

// addRecords adds the documents that describe the disk or bundle. The provenance is last, because it covers all the others.
func addRecords(ctx context.Context, b *batch, p Product) error {
	bom, err := sbom.New(p.Manifest, p.Contents)
	if err != nil {
		return err
	}
	records := []struct {
		kind
		wanted bool
		render func() ([]byte, error)
	}{
		{manifestKind, p.Disk != nil, p.Manifest.Marshal}, // The file describes a disk, so a bundle alone has none.
		{spdxKind, true, bom.SPDX},
		{cycloneDXKind, b.CycloneDX, bom.CycloneDX},
		{provenanceKind, b.Provenance, func() ([]byte, error) { return provenance(ctx, b, p) }},
	}
	for _, r := range records {
		if !r.wanted {
			continue
		}
		document, err := r.render()
		if err != nil {
			return err
		}
		if _, err := b.addBytes(ctx, r.format, p.Manifest.Name+r.suffix, document); err != nil {
			return err
		}
	}
	return nil
}

func provenance(ctx context.Context, b *batch, p Product) ([]byte, error) {
	if err := hashAll(ctx, b); err != nil {
		return nil, err
	}
	build := sbom.Build{Manifest: p.Manifest, Lock: p.Lock, Formats: p.Formats, Agent: p.Agent}
	for _, e := range b.entries {
		build.Outputs = append(build.Outputs, sbom.Output{Name: e.name(), SHA256: e.sha256})
	}
	return build.Provenance()
}
