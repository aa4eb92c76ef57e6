package output

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/builder/internal/attestation"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/builder/internal/spare"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/limit"
)

// leftovers are what earlier builds of an image wrote and this one does not.
type leftovers struct {
	// files are removed after the commit.
	files []string
	// dropped are the paths at which an earlier build may have written. They
	// lose their stamp, spare disk and checksum line even if the file is gone or stays.
	dropped []string
}

// findLeftovers looks at each kind of output that the batch lacks.
//
// A user may have put a file of their own under such a name, so a file counts only if its stamp matches. If the last
// build left no stamps in this cache, because it used another cache or release, the file's content decides instead.
func findLeftovers(ctx context.Context, b *batch, name string) *leftovers {
	// Every build writes the SPDX SBOM, so its stamp tells whether the last build left any.
	unstamped := b.stamps.isForeign(filepath.Join(b.Dir, name+spdxKind.suffix))
	old := &leftovers{}
	for _, k := range allKinds() {
		if slices.ContainsFunc(b.entries, func(e *entry) bool { return e.Format == k.format }) {
			continue
		}
		path := filepath.Join(b.Dir, name+k.suffix)
		_, exists := statFile(path)
		stamped := b.stamps.read(path) != stamp{}
		if !exists || stamped || unstamped {
			old.dropped = append(old.dropped, path)
		}
		switch {
		case !exists:
		case b.stamps.wrote(ctx, path), unstamped && isAsBuilt(ctx, path, k, name):
			old.files = append(old.files, path)
		case stamped:
			b.Log.Warn(fmt.Sprintf("kept %s, which has changed since it was built; it is not part of this build", path))
		case unstamped:
			b.Log.Warn(fmt.Sprintf("kept %s, which is not as a build wrote it; it is not part of this build", path))
		}
	}
	return old
}

// names returns the file names of the dropped paths.
func (l *leftovers) names() []string {
	var names []string
	for _, path := range l.dropped {
		names = append(names, filepath.Base(path))
	}
	return names
}

// remove only warns of errors, because the build's files are in place by now. It removes a symlink, not its target.
func (l *leftovers) remove(s stamps, log *slog.Logger) {
	for _, path := range l.dropped {
		s.forget(path)
		spare.Drop(s.cache, path)
	}
	for _, path := range l.files {
		if err := os.Remove(path); err != nil {
			log.Warn(fmt.Sprintf("%s is left from an earlier build: %v", path, err))
			continue
		}
		log.Warn(fmt.Sprintf("removed %s, which an earlier build wrote and this one does not", path))
	}
}

// isAsBuilt reports whether a file is an unmodified output of the given kind, for an image with the given name.
func isAsBuilt(ctx context.Context, path string, k kind, name string) bool {
	if k == cycloneDXKind || k == provenanceKind || k == envelopeKind {
		document, err := limit.ReadFile(path)
		if k == envelopeKind {
			document = attestation.OwnPayload(document)
		}
		return err == nil && namesNodebakeAsAuthor(document)
	}
	f, err := source.Open(ctx, path)
	if err != nil {
		return false
	}
	defer f.Close()
	switch {
	case f.Format != k.format || f.Manifest.Name != name:
		return false
	case k == manifestKind:
		return true
	case f.Disk != nil && (wasBooted(f.Disk.Disk) || !hasOurEncoding(ctx, f.Disk, path)):
		return false
	}
	return verify.IsIntact(ctx, path)
}

// namesNodebakeAsAuthor reads a CycloneDX SBOM or a provenance statement.
func namesNodebakeAsAuthor(data []byte) bool {
	type tool struct{ Name string }
	var document struct {
		Metadata  struct{ Tools struct{ Components []tool } }
		Predicate struct {
			RunDetails struct {
				Builder struct{ Version struct{ Nodebake *string } }
			}
		}
	}
	if json.Unmarshal(data, &document) != nil {
		return false
	}
	return slices.Equal(document.Metadata.Tools.Components, []tool{{"nodebake"}}) ||
		document.Predicate.RunDetails.Builder.Version.Nodebake != nil
}

func wasBooted(d format.Disk) bool {
	root, err := d.Root()
	return err != nil || root.WasMounted()
}

// hasOurEncoding distinguishes nodebake's file from one that another tool converted, by writing its disk in that format again.
func hasOurEncoding(ctx context.Context, file *format.File, path string) bool {
	if file.Format == format.Raw {
		return true
	}
	again, err := atomicfile.Create(path)
	if err != nil {
		return false
	}
	defer again.Discard()
	if format.Write(ctx, again.File, file.Format, file.Disk, func(int64) {}) != nil {
		return false
	}
	sum, err := contentChecksum(ctx, again.File)
	return err == nil && hasChecksum(ctx, path, sum)
}
