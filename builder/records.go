package builder

import (
	"context"
	"path/filepath"

	"github.com/nodebake/nodebake/builder/internal/sbom"
	"github.com/nodebake/nodebake/internal/build/bake"
)

const (
	cycloneDXFormat  = "cyclonedx"
	provenanceFormat = "provenance"

	spdxSuffix       = ".spdx.json"
	cycloneDXSuffix  = ".cdx.json"
	provenanceSuffix = ".provenance.json"
)

// addRecords adds the files that describe the others. Each covers all before it.
func (o *outputs) addRecords(ctx context.Context, asked BuildOptions, in bake.Input, p product) error {
	name := p.manifest.Name
	bill, err := sbom.New(p.manifest, p.contents)
	if err != nil {
		return err
	}
	records := []struct {
		format, suffix string
		wanted         bool
		render         func() ([]byte, error)
	}{
		{"spdx", spdxSuffix, true, bill.SPDX},
		{cycloneDXFormat, cycloneDXSuffix, asked.CycloneDX, bill.CycloneDX},
		{provenanceFormat, provenanceSuffix, asked.Provenance, func() ([]byte, error) { return o.provenance(ctx, in, p) }},
	}
	for _, r := range records {
		if !r.wanted {
			continue
		}
		document, err := r.render()
		if err == nil {
			err = o.addBytes(ctx, r.format, name+r.suffix, document)
		}
		if err != nil {
			return err
		}
	}
	o.findLeftovers(ctx, name)
	return o.addChecksums(ctx, asked.Checksums)
}

func (o *outputs) provenance(ctx context.Context, in bake.Input, p product) ([]byte, error) {
	if err := o.hashAll(ctx); err != nil {
		return nil, err
	}
	build := sbom.Build{Manifest: p.manifest, Lock: in.Lock, Formats: in.Recipe.Formats, Agent: in.Agent}
	for _, out := range o.all {
		build.Outputs = append(build.Outputs, sbom.Output{Name: filepath.Base(out.Path), SHA256: out.sha256})
	}
	return build.Provenance()
}
