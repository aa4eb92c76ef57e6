package verify

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/manifests"
)

// maxImageDocument is the size up to which registries must take a manifest.
const maxImageDocument = 4 << 20

// bundleImages is what a bundle's OCI layouts hold.
type bundleImages struct {
	// blobs are those that match their names, and names what the images' names lead to.
	blobs map[digest.Digest]*imageDocument
	names map[string][]digest.Digest
}

// imageDocument is what an index or a manifest refers to. For any other blob it is empty.
type imageDocument struct {
	Manifests, Layers []blobReference
	Config            blobReference
}

type blobReference struct{ Digest digest.Digest }

func (b bundleImages) read(layout *tar.Reader) error {
	for {
		h, err := layout.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch {
		case h.Name == v1.ImageIndexFile:
			err = b.readIndex(layout)
		case strings.HasPrefix(h.Name, v1.ImageBlobsDir):
			err = b.readBlob(h, layout)
		}
		if err != nil {
			return err
		}
	}
}

func (b bundleImages) readIndex(content io.Reader) error {
	var index v1.Index
	if err := json.NewDecoder(content).Decode(&index); err != nil {
		return err
	}
	for _, m := range index.Manifests {
		name := m.Annotations[imagestore.NameAnnotation]
		b.names[name] = append(b.names[name], m.Digest)
	}
	return nil
}

func (b bundleImages) readBlob(h *tar.Header, content io.Reader) error {
	var small bytes.Buffer
	if h.Size <= maxImageDocument {
		content = io.TeeReader(content, &small)
	}
	sum, err := digest.FromReader(content)
	if err != nil {
		return err
	}
	if sum.Encoded() != path.Base(h.Name) {
		return fmt.Errorf("the images' %s has the digest %s", h.Name, sum)
	}
	b.blobs[sum] = &imageDocument{}
	_ = json.Unmarshal(small.Bytes(), b.blobs[sum]) // a layer is not JSON
	return nil
}

// isComplete reports whether target leads to a manifest that has the config id, and all its layers.
// Blobs match their digests, so no index leads back to itself.
func (b bundleImages) isComplete(target, id digest.Digest) bool {
	document := b.blobs[target]
	if document == nil {
		return false
	}
	if document.Config.Digest == id {
		isMissing := func(l blobReference) bool { return b.blobs[l.Digest] == nil }
		return !isMissing(document.Config) && !slices.ContainsFunc(document.Layers, isMissing)
	}
	return slices.ContainsFunc(document.Manifests, func(m blobReference) bool { return b.isComplete(m.Digest, id) })
}

func (b bundleImages) check(m *manifests.Manifest) (string, error) {
	if err := requireSandboxImage(m); err != nil {
		return "", err
	}
	for _, image := range m.Images {
		for _, name := range image.Names() {
			if !slices.ContainsFunc(b.names[name], func(d digest.Digest) bool { return isTarget(image, name, d.String()) }) {
				return "", fmt.Errorf("the bundle does not hold %s as the manifest describes it", name)
			}
		}
		if !b.isComplete(digest.Digest(image.Digest), digest.Digest(image.ID)) {
			return "", fmt.Errorf("the bundle lacks the manifest, the config or a layer of %s", image.Ref)
		}
	}
	return fmt.Sprintf("%d, in %d blobs that match their digests", len(m.Images), len(b.blobs)), nil
}
