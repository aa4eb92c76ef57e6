package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/attestation"
	"github.com/nodebake/nodebake/builder/internal/format"
)

// runProvenance checks the file's signed provenance if there is a key. stem is the file's path without its format's suffix.
func (r *runner) runProvenance(ctx context.Context, stem string, o Options) {
	envelope := cmp.Or(o.Envelope, stem+attestation.Suffix)
	if o.ProvenanceKey != nil {
		r.run(ctx, CheckProvenance, func() (string, error) { return checkProvenance(ctx, r.path, envelope, o.ProvenanceKey) })
		return
	}
	// Without a key an envelope proves nothing, so no check may appear to have passed.
	if _, err := os.Stat(envelope); err == nil {
		r.report.UncheckedEnvelope = envelope
	}
}

func checkProvenance(ctx context.Context, path, envelope string, key *attestation.PublicKey) (string, error) {
	subjects, err := key.Subjects(ctx, envelope)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no signed provenance: %w", err)
	}
	if err != nil {
		return "", err
	}
	sum, err := fileDigest(ctx, path)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(subjects, func(s attestation.Subject) bool { return strings.EqualFold(s.Digest.SHA256, sum) }); i >= 0 {
		return fmt.Sprintf("%s is signed by the key, and lists this file's digest as %q", filepath.Base(envelope), subjects[i].Name), nil
	}
	problem := fmt.Sprintf("%s is signed by the key, but is not about this file, whose SHA-256 is %s", envelope, sum)
	if i := slices.IndexFunc(subjects, func(s attestation.Subject) bool { return s.Name == filepath.Base(path) }); i >= 0 {
		problem += fmt.Sprintf("; its %s has %q", subjects[i].Name, subjects[i].Digest.SHA256)
	}
	return "", errors.New(problem)
}

// fileDigest returns the SHA-256 of the file itself, not of the disk in it.
func fileDigest(ctx context.Context, path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := format.FromFile(f)
	if err != nil {
		return "", err
	}
	return content.SHA256(ctx, func(int64) {})
}
