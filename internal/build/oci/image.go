package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodebake/nodebake/internal/fetch"
)

const (
	dockerIndex    = "application/vnd.docker.distribution.manifest.list.v2+json"
	dockerManifest = "application/vnd.docker.distribution.manifest.v2+json"

	maxDocument = 16 << 20
	maxIndexes  = 8
	// maxLayers is as many as overlayfs can mount.
	maxLayers = 500

	kindManifest = "manifest"
	kindConfig   = "config"
)

// Image is one platform's variant of an image.
type Image struct {
	Pin
	// Repository and Tag are the parts of Ref. Tag is empty if Ref has only a digest.
	Repository, Tag string
	// Indexes lead from what Ref names down to Manifest. An image of one platform has none.
	Indexes          []Index
	Manifest, Config Document
	// Layers are in the order of unpacking.
	Layers []Layer
}

// Document is an index, manifest or config, as the exact bytes that its digest covers.
type Document struct {
	MediaType string
	Digest    digest.Digest
	Data      []byte
}

// Index is a list of variants, with the position of the one that was chosen.
type Index struct {
	Document
	Chosen int
}

// Target returns the document that Ref names.
func (img *Image) Target() Document {
	if len(img.Indexes) > 0 {
		return img.Indexes[0].Document
	}
	return img.Manifest
}

// provider gives the parts of an image, checked against their digests.
type provider interface {
	document(ctx context.Context, kind string, d digest.Digest) ([]byte, error)
	// layer may leave the check until the last byte is read.
	layer(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error)
}

// node has the fields of both an index and a manifest, since only its content tells which it is.
type node struct {
	SchemaVersion int             `json:"schemaVersion"`
	MediaType     string          `json:"mediaType"`
	Manifests     []v1.Descriptor `json:"manifests"`
	Config        v1.Descriptor   `json:"config"`
	Layers        []v1.Descriptor `json:"layers"`
}

// load follows the documents from target down to the config for linux/arch.
func load(ctx context.Context, p provider, r ref, target digest.Digest, arch string) (*Image, error) {
	img := &Image{Pin: Pin{Ref: r.String(), Digest: target.String()}, Repository: r.repository(), Tag: r.tag}
	next := v1.Descriptor{Digest: target, Size: unknownSize}
	for len(img.Indexes) <= maxIndexes {
		var n node
		doc, err := read(ctx, p, kindManifest, next, &n)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r, err)
		}
		if doc.MediaType, err = n.mediaType(); err != nil {
			return nil, fmt.Errorf("%s: %w", r, err)
		}
		if doc.MediaType == v1.MediaTypeImageManifest || doc.MediaType == dockerManifest {
			img.Manifest = doc
			if err := img.loadConfig(ctx, p, n, next.Platform, arch); err != nil {
				return nil, err
			}
			return img, nil
		}
		chosen := choose(n.Manifests, arch)
		if chosen < 0 {
			return nil, noVariant(r.String(), arch, n.Manifests...)
		}
		img.Indexes = append(img.Indexes, Index{Document: doc, Chosen: chosen})
		next = n.Manifests[chosen]
	}
	return nil, fmt.Errorf("%s: its indexes are nested more than %d deep", r, maxIndexes)
}

// loadConfig reads the config. listed is the platform that an index gave the manifest, if any.
func (img *Image) loadConfig(ctx context.Context, p provider, manifest node, listed *v1.Platform, arch string) (err error) {
	var config struct {
		v1.Platform
		RootFS v1.RootFS `json:"rootfs"`
	}
	if img.Config, err = read(ctx, p, kindConfig, manifest.Config, &config); err != nil {
		return fmt.Errorf("%s: %w", img.Ref, err)
	}
	if config.OS == "" || config.Architecture == "" {
		return fmt.Errorf("%s is not a container image: its config (%s) names no platform", img.Ref, manifest.Config.MediaType)
	}
	// Cross-built images often have the builder's platform in their config. As for containerd, an index overrules it.
	got := platforms.Normalize(config.Platform)
	if listed == nil && (got.OS != "linux" || got.Architecture != linux(arch).Architecture) {
		return noVariant(img.Ref, arch, v1.Descriptor{Platform: &config.Platform})
	}
	if len(manifest.Layers) > maxLayers {
		return fmt.Errorf("%s: it has %d layers, and the limit is %d", img.Ref, len(manifest.Layers), maxLayers)
	}
	if len(config.RootFS.DiffIDs) != len(manifest.Layers) {
		return fmt.Errorf("%s: its manifest has %d layers but its config has %d", img.Ref, len(manifest.Layers), len(config.RootFS.DiffIDs))
	}
	for i, d := range manifest.Layers {
		diffID := config.RootFS.DiffIDs[i]
		if err := errors.Join(checkDigest(d.Digest), checkDigest(diffID)); err != nil {
			return fmt.Errorf("%s: layer %d: %w", img.Ref, i+1, err)
		}
		if strings.HasSuffix(d.MediaType, "+encrypted") {
			return fmt.Errorf("%s: layer %s is encrypted, and cannot be unpacked into an image", img.Ref, d.Digest)
		}
		img.Layers = append(img.Layers, Layer{Descriptor: d, DiffID: diffID, image: img.Ref, provider: p})
	}
	return nil
}

const unknownSize = -1

func read(ctx context.Context, p provider, kind string, d v1.Descriptor, into any) (Document, error) {
	if err := checkDigest(d.Digest); err != nil {
		return Document{}, fmt.Errorf("%s: %w", kind, err)
	}
	data, err := p.document(ctx, kind, d.Digest)
	if err != nil {
		return Document{}, fmt.Errorf("%s %s: %w", kind, d.Digest, err)
	}
	if err := sizeMismatch(d, int64(len(data))); d.Size != unknownSize && err != nil {
		return Document{}, fmt.Errorf("%s %s: %w", kind, d.Digest, err)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return Document{}, fmt.Errorf("%s %s: %w", kind, d.Digest, err)
	}
	return Document{MediaType: d.MediaType, Digest: d.Digest, Data: data}, nil
}

func (n node) mediaType() (string, error) {
	switch {
	case n.SchemaVersion == 1:
		return "", errors.New("it has a schema 1 manifest, which containerd no longer runs; push it again with a current tool")
	case slices.Contains(manifestTypes, n.MediaType):
		return n.MediaType, nil
	// The field is optional in OCI documents.
	case n.MediaType == "" && n.Manifests != nil:
		return v1.MediaTypeImageIndex, nil
	case n.MediaType == "" && n.Config.Digest != "":
		return v1.MediaTypeImageManifest, nil
	}
	return "", fmt.Errorf("it is not a container image: its manifest has the type %q", n.MediaType)
}

var manifestTypes = []string{v1.MediaTypeImageIndex, v1.MediaTypeImageManifest, dockerIndex, dockerManifest}

// choose returns the variant that containerd on the node will pick, or -1.
// Storing any other would be useless.
func choose(variants []v1.Descriptor, arch string) int {
	if i := slices.IndexFunc(variants, func(d v1.Descriptor) bool { return isFor(d, arch) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(variants, func(d v1.Descriptor) bool { return d.Platform == nil })
}

func isFor(d v1.Descriptor, arch string) bool {
	return d.Platform != nil && platforms.OnlyStrict(linux(arch)).Match(*d.Platform)
}

func linux(arch string) v1.Platform {
	return platforms.Normalize(v1.Platform{OS: "linux", Architecture: arch})
}

func noVariant(ref, arch string, variants ...v1.Descriptor) error {
	var has []string
	for _, d := range variants {
		// Attestations are listed as unknown/unknown.
		if d.Platform != nil && d.Platform.OS != "unknown" && !slices.Contains(has, platforms.Format(*d.Platform)) {
			has = append(has, platforms.Format(*d.Platform))
		}
	}
	if has == nil {
		has = []string{"none"}
	}
	return fmt.Errorf("%s has no linux/%s variant (it has %s)", ref, arch, strings.Join(has, ", "))
}

// checkDigest guards every digest before it becomes part of a path or URL.
func checkDigest(d digest.Digest) error {
	if d.Validate() != nil || d.Algorithm() != digest.SHA256 {
		return fmt.Errorf("%q is not a SHA-256 digest", string(d))
	}
	return nil
}

func blobPath(d digest.Digest) string {
	return path.Join(v1.ImageBlobsDir, d.Algorithm().String(), d.Encoded())
}

func mismatch(want, got digest.Digest) error {
	if want == got {
		return nil
	}
	return &fetch.MismatchError{Algorithm: "sha256", Want: want.Encoded(), Got: got.Encoded()}
}

func sizeMismatch(d v1.Descriptor, size int64) error {
	if size != d.Size {
		return fmt.Errorf("it has %d bytes but is listed with %d", size, d.Size)
	}
	return nil
}
