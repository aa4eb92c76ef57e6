package builder

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/spare"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/spec/bundle"
)

// optionalOutputs has the suffix of each format that one build of an image may write and the next may not.
var optionalOutputs = []struct{ format, suffix string }{
	{export.Raw, export.Suffix(export.Raw)},
	{"raw.zst", export.Suffix("raw.zst")},
	{"qcow2", export.Suffix("qcow2")},
	{"vhd", export.Suffix("vhd")},
	{"gce", export.Suffix("gce")},
	{bundle.Format, bundle.Suffix},
	{manifestFormat, manifestSuffix},
	{cycloneDXFormat, cycloneDXSuffix},
	{provenanceFormat, provenanceSuffix},
}

// findLeftovers lists what earlier builds of an image wrote and this one does not.
//
// A user may have put a file of their own under such a name, so a stamp must vouch for it. Where the
// last build left no stamps in this cache, as with another cache or release, the content must.
func (o *outputs) findLeftovers(ctx context.Context, name string) {
	unstamped := o.lastBuildIsUnstamped(name)
	for _, kind := range optionalOutputs {
		if slices.ContainsFunc(o.all, func(out *output) bool { return out.Format == kind.format }) {
			continue
		}
		path := filepath.Join(o.dir, name+kind.suffix)
		_, exists := statFile(path)
		stamped := o.stamps.read(path) != stamp{}
		if !exists || stamped || unstamped {
			o.dropped = append(o.dropped, path)
		}
		switch {
		case !exists:
		case o.wrote(ctx, path), unstamped && o.recognizes(ctx, path, kind.format, name):
			o.leftovers = append(o.leftovers, path)
		case stamped:
			o.log.Warn(fmt.Sprintf("kept %s, which has changed since it was built; it is not of this build", path))
		case unstamped:
			o.log.Warn(fmt.Sprintf("kept %s, which is not as a build wrote it; it is not of this build", path))
		}
	}
}

// lastBuildIsUnstamped goes by the SPDX SBOM, which every build writes.
func (o *outputs) lastBuildIsUnstamped(name string) bool {
	path := filepath.Join(o.dir, name+spdxSuffix)
	state, exists := statFile(path)
	stamped := o.stamps.read(path).File
	return exists && (state.Inode != stamped.Inode || state.Modified != stamped.Modified)
}

// wrote reports whether a file still holds what a build with this cache wrote there.
func (o *outputs) wrote(ctx context.Context, path string) bool {
	st := o.stamps.read(path)
	state, exists := statFile(path)
	return exists && st != stamp{} && (state == st.File || hasChecksum(ctx, path, st.Checksum))
}

// recognizes reports whether a file is what nodebake writes, in a format, for an image of this name.
func (o *outputs) recognizes(ctx context.Context, path, format, name string) bool {
	if format == cycloneDXFormat || format == provenanceFormat {
		return namesNodebakeAsAuthor(path)
	}
	s, err := openSource(ctx, path)
	if err != nil {
		return false
	}
	defer s.close()
	if s.Format != format || s.manifest.Name != name {
		return false
	}
	if s.disk != nil && (wasBooted(s.disk.Disk) || format != export.Raw && !o.exportRepeats(ctx, s.disk, path)) {
		return false
	}
	return format == manifestFormat || verify.IsIntact(ctx, path)
}

// namesNodebakeAsAuthor takes a CycloneDX SBOM or a statement of provenance.
func namesNodebakeAsAuthor(path string) bool {
	type tool struct{ Name string }
	var document struct {
		Metadata  struct{ Tools struct{ Components []tool } }
		Predicate struct {
			RunDetails struct {
				Builder struct{ Version struct{ Nodebake *string } }
			}
		}
	}
	data, err := limit.ReadFile(path)
	if err != nil || json.Unmarshal(data, &document) != nil {
		return false
	}
	return slices.Equal(document.Metadata.Tools.Components, []tool{{"nodebake"}}) || document.Predicate.RunDetails.Builder.Version.Nodebake != nil
}

func wasBooted(d export.Disk) bool {
	root, err := d.Root()
	return err != nil || root.WasMounted()
}

// exportRepeats tells nodebake's file from one that another program converted, by writing its disk in that format again.
func (o *outputs) exportRepeats(ctx context.Context, disk *export.File, path string) bool {
	again, err := atomicfile.Create(path)
	if err != nil {
		return false
	}
	defer again.Discard()
	if export.Write(ctx, again.File, disk.Format, disk.Disk, func(int64) {}) != nil {
		return false
	}
	sum, err := contentChecksum(ctx, again.File)
	return err == nil && hasChecksum(ctx, path, sum)
}

// removeLeftovers cannot fail the build, whose files are in place by now. It follows no symlink out of the directory.
func (o *outputs) removeLeftovers() {
	for _, path := range o.dropped {
		o.stamps.forget(path)
		spare.Drop(o.cache, path)
	}
	for _, path := range o.leftovers {
		if err := os.Remove(path); err != nil {
			o.log.Warn(fmt.Sprintf("%s is left from an earlier build: %v", path, err))
			continue
		}
		o.log.Warn(fmt.Sprintf("removed %s, which an earlier build wrote and this one does not", path))
	}
}
