// Package verify checks an image or a bundle against its manifest, and scans it for secrets.
// It boots nothing and does not import the builder, so that publishing can use it.
package verify

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/nodebake/nodebake/builder/internal/attestation"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

const mib = 1 << 20

// The names of the checks, in the order in which they run. Users see them, so they do not change.
const (
	CheckFile            = "file"
	CheckProvenance      = "provenance"
	CheckPartitionTable  = "partition table"
	CheckRootFileSystem  = "root file system"
	CheckStateFileSystem = "state file system"
	CheckManifest        = "manifest"
	CheckFiles           = "files"
	CheckComponents      = "components"
	CheckBootRecords     = "boot records"
	CheckUKI             = "kernel image"
	CheckRootHash        = "root hash"
	CheckSignature       = "signature"
	CheckCachedImages    = "cached images"
	CheckIdentity        = "no identity"
	CheckSecrets         = "no secrets"
)

// ErrBooted is why a file system's check fails if Linux has mounted it for writing.
var ErrBooted = errors.New("this disk has been booted or mounted, so it is no longer the image that was built; " +
	`on a running node, use "nodebake-agent check"`)

// CheckError is a check that failed. Image and Bundle return one for each, joined by errors.Join.
type CheckError struct {
	Path string // of the image or bundle
	Name string
	Err  error
}

func (e *CheckError) Error() string { return fmt.Sprintf("%s: %s: %v", e.Path, e.Name, e.Err) }
func (e *CheckError) Unwrap() error { return e.Err }

// Options are the settings of Image and Bundle.
type Options struct {
	// AllowSecrets are the files that may hold a secret.
	AllowSecrets mtree.Patterns
	// Signer, if set, must have signed an image's UKI.
	Signer *x509.Certificate
	// ProvenanceKey, if set, must have signed a provenance that lists the file.
	// Envelope is the path of that, by default the one beside the file.
	ProvenanceKey *attestation.PublicKey
	Envelope      string

	// contentOnly leaves out the checks that IsIntact ignores.
	contentOnly bool
}

// ParseAllowed validates the patterns that a user gave for Options.AllowSecrets. Its error is a *usage.Error.
func ParseAllowed(patterns []string) (mtree.Patterns, error) {
	var allowed mtree.Patterns
	for _, pattern := range patterns {
		if err := allowed.Add(pattern); err != nil {
			return nil, usage.Errorf(usage.AllowSecrets, "invalid pattern for allowed secrets: %v", err)
		}
	}
	return allowed, nil
}

// Report is what was checked. Manifest and Signer can be relied on only if every check passed.
type Report struct {
	Checks   []Check
	Manifest *manifests.Manifest
	// Signer is nil unless the UKI is signed.
	Signer *x509.Certificate
	// UncheckedEnvelope is the path of a signed provenance beside the file, if there was no key to check it with.
	UncheckedEnvelope string
}

// Check is the outcome of one check.
type Check struct {
	Name   string
	OK     bool
	Detail string
	Took   time.Duration
}

// IsIntact reports whether an image or a bundle passes the checks of its content.
// It ignores secrets, and the manifest beside the image, which may be a later build's.
func IsIntact(ctx context.Context, path string) bool {
	if IsBundle(ctx, path) {
		_, err := Bundle(ctx, path, Options{contentOnly: true})
		return err == nil
	}
	file, _, err := Image(ctx, path, Options{contentOnly: true})
	if err != nil {
		return false
	}
	file.Close()
	return true
}
