// Package secretscan finds secrets in files that every machine from an image or a bundle would share.
package secretscan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// AllowedPath is where an image may list the files that hold a secret on purpose.
const AllowedPath = "/usr/share/nodebake/allowed-secrets"

// A file is read in windows, which overlap by the size of the largest secret.
const (
	window  = 1 << 20
	overlap = 32 << 10
)

// ParseAllowed returns the patterns in the content of AllowedPath.
func ParseAllowed(text []byte) (mtree.Patterns, error) {
	var allowed mtree.Patterns
	if err := allowed.AddLines(string(text)); err != nil {
		return nil, fmt.Errorf("%s: %w", AllowedPath, err)
	}
	return allowed, nil
}

// Scanner searches one file at a time. Its zero value works.
type Scanner struct{ buffer []byte }

// Scan returns what kind of secret a file holds, never the secret, or "". name is its path on a machine, and
// content is not empty. ELF files are skipped, since many have keys for their self-tests.
func (s *Scanner) Scan(ctx context.Context, name string, content io.Reader) (what string, _ error) {
	if what := ByName(name); what != "" {
		return what, nil
	}
	if s.buffer == nil {
		s.buffer = make([]byte, window+overlap)
	}
	for kept := 0; ctx.Err() == nil; kept = copy(s.buffer, s.buffer[window:]) {
		n, err := fill(content, s.buffer[kept:])
		if err != nil {
			return "", fmt.Errorf("read %s: %w", name, err)
		}
		data := s.buffer[:kept+n]
		first, last := kept == 0, len(data) < len(s.buffer)
		if first && bytes.HasPrefix(data, []byte("\x7fELF")) {
			return "", nil
		}
		if what := scanWindow(name, data, first, last); what != "" || last {
			return what, nil
		}
	}
	return "", context.Cause(ctx)
}

func scanWindow(name string, data []byte, first, last bool) string {
	if first {
		if what := binaryKey(data); what != "" {
			return what
		}
	}
	if what := passwords(name, data, !first, !last); what != "" {
		return what
	}
	return inText(name, data)
}

// fill reads until buffer is full or r ends. Unlike io.ReadFull, it tells that end from a truncated archive.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var got int
		got, err = r.Read(buffer[n:])
		n += got
	}
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

// IsKey reports whether what Scan has found is a key, as opposed to a password, token or credential.
func IsKey(what string) bool { return strings.HasPrefix(what, "a private key") || what == machineKey }
