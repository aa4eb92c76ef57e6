package oci

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const savedManifest = "manifest.json"

// saved is an entry of manifest.json (Docker Image Specification 1.2, "Combined
// Image JSON + Filesystem Changeset Format"). Config and Layers are paths in the archive.
type saved struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// listSaved makes up the manifests that "docker save" left out before Docker 25.
func (l *local) listSaved(ctx context.Context) ([]listed, error) {
	data, err := l.readFile(ctx, savedManifest)
	if err != nil {
		return nil, err
	}
	var images []saved
	if err := json.Unmarshal(data, &images); err != nil {
		return nil, fmt.Errorf("%s is corrupt: %w", savedManifest, err)
	}
	var all []listed
	for _, img := range images {
		manifest, err := l.manifestOf(img)
		if err != nil {
			return nil, err
		}
		d := v1.Descriptor{Digest: digest.FromBytes(manifest)}
		l.generated[d.Digest] = manifest
		for _, name := range img.RepoTags {
			all = append(all, listed{d, name})
		}
		if len(img.RepoTags) == 0 {
			all = append(all, listed{Descriptor: d})
		}
	}
	return all, nil
}

func (l *local) manifestOf(img saved) ([]byte, error) {
	config, err := l.describe(img.Config)
	if err != nil {
		return nil, err
	}
	config.MediaType = v1.MediaTypeImageConfig
	m := v1.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest, Config: config}
	for _, name := range img.Layers {
		layer, err := l.describe(name)
		if err != nil {
			return nil, err
		}
		m.Layers = append(m.Layers, layer)
	}
	return json.Marshal(m)
}

// describe returns the descriptor that a file of the archive would have as a layer.
func (l *local) describe(name string) (v1.Descriptor, error) {
	e := l.archive.Stat(name)
	if e == nil || e.Type != tree.File {
		return v1.Descriptor{}, fmt.Errorf("%s lists %q, which is not a file in the archive", savedManifest, name)
	}
	content, err := e.Open()
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer content.Close()
	magic, err := io.ReadAll(io.LimitReader(content, 4))
	d := v1.Descriptor{MediaType: v1.MediaTypeImageLayer, Digest: digest.NewDigestFromBytes(digest.SHA256, e.SHA256[:]), Size: e.Size}
	switch {
	case strings.HasPrefix(string(magic), "\x1f\x8b\x08"):
		d.MediaType = v1.MediaTypeImageLayerGzip
	case string(magic) == "\x28\xb5\x2f\xfd":
		d.MediaType = v1.MediaTypeImageLayerZstd
	}
	l.paths[d.Digest] = name
	return d, err
}
