// Package verify checks an image or a bundle against its manifest, and searches it for secrets. It boots nothing
// and imports none of the build, so that publishing can use it.
package verify

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/manifests"
)

const mib = 1 << 20

// Options are the settings of Image and Bundle.
type Options struct {
	// AllowSecrets are the files that may hold a secret.
	AllowSecrets mtree.Patterns
	// Signer, if set, must have signed an image's UKI.
	Signer *x509.Certificate
}

// ParseAllowed checks the patterns that a user gave for Options.AllowSecrets.
func ParseAllowed(patterns []string) (mtree.Patterns, error) {
	var allowed mtree.Patterns
	for _, pattern := range patterns {
		if err := allowed.Add(pattern); err != nil {
			return nil, fmt.Errorf("--allow-secret: %w", err)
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
}

// Check is the outcome of one check.
type Check struct {
	Name   string
	OK     bool
	Detail string
	Took   time.Duration
}

// IsIntact reports whether an image or a bundle passes the checks of its content.
// Neither its secrets count, nor the manifest beside it, which may be a later build's.
func IsIntact(ctx context.Context, path string) bool {
	image := &verifier{path: path, alone: true}
	checks := image.checks()
	if IsBundle(ctx, path) {
		checks = newBundleVerifier(path, Options{}).checks()
	}
	_, err := run(ctx, path, slices.DeleteFunc(checks, func(c check) bool { return c.name == secretsCheck }))
	if image.file != nil {
		image.file.Close()
	}
	return err == nil
}

const secretsCheck = "no secrets"

type check struct {
	name string
	// essential says that the later checks cannot run if this one was cut short.
	essential bool
	run       func(context.Context) (detail string, err error)
}

// errNotApplicable leaves a check out of the results.
var errNotApplicable = errors.New("this check is for another kind of image")

// run returns the outcomes, and an error that names path and each check that failed.
func run(ctx context.Context, path string, checks []check) ([]Check, error) {
	var outcomes []Check
	var failures []error
	for _, c := range checks {
		start := time.Now()
		detail, err := c.run(ctx)
		if ctx.Err() != nil {
			return outcomes, context.Cause(ctx)
		}
		if errors.Is(err, errNotApplicable) {
			continue
		}
		if err != nil {
			detail = err.Error()
			failures = append(failures, fmt.Errorf("%s: %s: %w", path, c.name, err))
		}
		outcomes = append(outcomes, Check{Name: c.name, OK: err == nil, Detail: detail, Took: time.Since(start)})
		if err != nil && c.essential && !errors.As(err, new(*findings)) {
			break
		}
	}
	return outcomes, errors.Join(failures...)
}
