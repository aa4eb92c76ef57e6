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

// ownCache holds a download, whole or in part, until the install is done.
const ownCache = "/var/cache/nodebake-agent"

func isURL(source string) bool { return strings.Contains(source, "://") }

func (in *installer) checkSources() error {
	if sum, err := hex.DecodeString(in.SHA256); err != nil || len(sum) != 0 && len(sum) != sha256.Size {
		return fault.New(fault.Usage, "--sha256: want 64 hexadecimal digits")
	}
	for _, source := range in.Sources {
		switch {
		case isURL(source) && !strings.HasPrefix(source, "http://") && !strings.HasPrefix(source, "https://"):
			return fault.New(fault.Usage, "--bundle: want a file, or an http or https URL")
		case in.SHA256 == "" && (isURL(source) || len(in.Sources) > 1):
			return fault.New(fault.Usage, "a URL or a list of mirrors needs --sha256").WithHint("give what sha256sum prints for the bundle")
		}
	}
	if len(in.Sources) == 0 {
		return fault.New(fault.Usage, "--bundle is required")
	}
	return nil
}

// learnDigest reads the whole of a file that has no digest to vouch for it, so that a damaged one changes nothing.
func (in *installer) learnDigest(ctx context.Context) error {
	f, err := os.Open(in.Sources[0])
	if err != nil {
		return fault.New(fault.Bundle, "%w", err)
	}
	defer f.Close()
	sum := sha256.New()
	if err := bundle.Check(ctx, io.TeeReader(f, sum)); err != nil {
		return fault.New(fault.Bundle, "%s: %w", f.Name(), err).WithHint("check it with \"nodebake verify\"")
	}
	in.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return nil
}

// obtain returns the first copy that has the digest.
func (in *installer) obtain(ctx context.Context) (*os.File, error) {
	if f, err := in.openChecked(filepath.Join(in.Host.Root, paths.StagedBundle)); err == nil {
		return f, nil
	}
	var failures []error
	passing := false
	for _, source := range in.Sources {
		var f *os.File
		var err error
		if isURL(source) {
			f, err = in.download(ctx, source)
			_, wrong := errors.AsType[*fetch.MismatchError](err)
			passing = passing || !wrong
		} else {
			f, err = in.openChecked(source)
		}
		if err == nil || ctx.Err() != nil {
			return f, err
		}
		in.Log.Warn("a source of the bundle failed", "error", err)
		failures = append(failures, err)
	}
	f := fault.New(fault.Bundle, "no source has the bundle: %w", errors.Join(failures...)).WithHint("check the addresses, and compare the digest with what sha256sum prints")
	f.Retryable = passing
	return nil, f
}

func (in *installer) openChecked(name string) (*os.File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	if _, err = io.Copy(sum, f); err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if got := hex.EncodeToString(sum.Sum(nil)); err == nil && got != in.SHA256 {
		err = fmt.Errorf("%s: %w", name, &fetch.MismatchError{Algorithm: "sha256", Want: in.SHA256, Got: got})
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (in *installer) download(ctx context.Context, address string) (*os.File, error) {
	c, err := cache.Open(cmp.Or(in.Cache, filepath.Join(in.Host.Root, ownCache)))
	if err != nil {
		return nil, err
	}
	defer c.Close()
	in.Log.Info("downloading the bundle, unless it is in the cache")
	client := fetch.New(fetch.Options{Cache: c, Log: in.Log, Proxy: in.Proxy, RootCAs: in.RootCAs, Patience: fetch.Patience{FirstWait: in.Pause}})
	got, err := client.Get(ctx, fetch.Request{Name: "the bundle", URLs: []string{address}, SHA256: in.SHA256})
	if err != nil {
		return nil, err
	}
	return os.Open(got.Path)
}
