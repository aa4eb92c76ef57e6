package oci

import (
	_ "crypto/sha256" // go-digest knows only the hashes that are linked
	"fmt"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// ref is a reference with a tag, a digest or both.
type ref struct {
	host, path, tag string
	digest          digest.Digest
}

// Normalize spells a reference out as CRI does before it looks one up: nginx
// becomes docker.io/library/nginx:latest. A tag beside a digest is kept.
func Normalize(s string) (string, error) {
	r, err := parseRef(s)
	if err != nil {
		return "", err
	}
	return r.String(), nil
}

func parseRef(s string) (ref, error) {
	named, err := reference.ParseNormalizedNamed(s)
	if err != nil && safeurl.HasSecret(s) { // the parser's error may quote any part
		return ref{}, fmt.Errorf("%q is not an image reference such as registry.example.com/app:1.2; "+
			"credentials belong in Docker's config.json", safeurl.Redact(s))
	}
	if err != nil {
		return ref{}, fmt.Errorf("%q is not an image reference such as registry.example.com/app:1.2: %w", s, err)
	}
	named = reference.TagNameOnly(named)
	r := ref{host: reference.Domain(named), path: reference.Path(named)}
	if tagged, ok := named.(reference.Tagged); ok {
		r.tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		r.digest = digested.Digest()
	}
	return r, nil
}

func (r ref) repository() string { return r.host + "/" + r.path }

func (r ref) String() string {
	s := r.repository()
	if r.tag != "" {
		s += ":" + r.tag
	}
	if r.digest != "" {
		s += "@" + r.digest.String()
	}
	return s
}

// isNamed says whether name, in any spelling, has the repository and tag of r.
func (r ref) isNamed(name string) bool {
	other, err := parseRef(name)
	return err == nil && other.repository() == r.repository() && other.tag == r.tag
}
