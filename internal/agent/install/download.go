package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// defaultCacheDir holds a download, complete or partial, until the install is done.
const defaultCacheDir = "/var/cache/nodebake-agent"

func isURL(source string) bool { return strings.Contains(source, "://") }

func validateSources(sources []string, digest string) error {
	if sum, err := hex.DecodeString(digest); err != nil || len(sum) != 0 && len(sum) != sha256.Size {
		return fault.New(fault.Usage, "--sha256: want 64 hexadecimal digits")
	}
	if len(sources) == 0 {
		return fault.New(fault.Usage, "--bundle is required")
	}
	for _, source := range sources {
		if isURL(source) && !strings.HasPrefix(source, "http://") && !strings.HasPrefix(source, "https://") {
			return fault.New(fault.Usage, "--bundle: want a file, or an http or https URL")
		}
		if digest == "" && (isURL(source) || len(sources) > 1) {
			return fault.New(fault.Usage, "a URL or a list of mirrors needs --sha256").WithHint("give what sha256sum prints for the bundle")
		}
	}
	return nil
}

// verifyFile reads a bundle that came without a digest to its end, so that a corrupt one changes nothing. It returns the digest.
func verifyFile(ctx context.Context, name string) (string, error) {
	f, err := os.Open(name)
	if err != nil {
		return "", fault.New(fault.Bundle, "%w", err)
	}
	defer f.Close()
	sum := sha256.New()
	if err := bundle.Check(ctx, io.TeeReader(f, sum)); err != nil {
		return "", fault.New(fault.Bundle, "%s: %w", name, err).WithHint(`check it with "nodebake verify"`)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// openBundle returns the first copy that has the digest: the one that user data has staged, or else one of the sources.
func openBundle(ctx context.Context, o Options) (*os.File, error) {
	if f, err := openVerified(filepath.Join(o.Host.Root, paths.StagedBundle), o.SHA256); err == nil {
		return f, nil
	}
	var errs []error
	retryable := false
	for _, source := range o.Sources {
		f, err := openSource(ctx, o, source)
		if err == nil || ctx.Err() != nil {
			return f, err
		}
		o.Log.Warn("a source of the bundle failed", "error", err)
		errs = append(errs, err)
		if _, mismatch := errors.AsType[*fetch.MismatchError](err); isURL(source) && !mismatch {
			retryable = true
		}
	}
	err := fault.New(fault.Bundle, "no source has the bundle: %w", errors.Join(errs...))
	err.Retryable = retryable
	return nil, err.WithHint("check the addresses, and compare the digest with what sha256sum prints")
}

func openSource(ctx context.Context, o Options, source string) (*os.File, error) {
	if !isURL(source) {
		return openVerified(source, o.SHA256)
	}
	c, err := cache.Open(cmp.Or(o.Cache, filepath.Join(o.Host.Root, defaultCacheDir)))
	if err != nil {
		return nil, err
	}
	defer c.Close()
	o.Log.Info("downloading the bundle, unless it is in the cache")
	client := fetch.New(fetch.Options{
		Cache: c, Log: o.Log, Proxy: o.Proxy, RootCAs: o.RootCAs, Retry: fetch.RetryPolicy{InitialDelay: o.RetryDelay},
	})
	got, err := client.Get(ctx, fetch.Request{Name: "the bundle", URLs: []string{source}, SHA256: o.SHA256})
	if err != nil {
		return nil, err
	}
	return os.Open(got.Path)
}

// openVerified opens a file that must have a digest.
func openVerified(name, digest string) (*os.File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if err := verifyAndRewind(f, digest); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func verifyAndRewind(f *os.File, want string) error {
	got, err := sha256Hex(f)
	if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("%s: %w", f.Name(), &fetch.MismatchError{Algorithm: "sha256", Want: want, Got: got})
	}
	_, err = f.Seek(0, io.SeekStart)
	return err
}

func sha256Hex(r io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, r)
	return hex.EncodeToString(sum.Sum(nil)), err
}
