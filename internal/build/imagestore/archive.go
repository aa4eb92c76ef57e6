package imagestore

import (
	"archive/tar"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

// NameAnnotation holds the name that "ctr images import" gives an entry of the index.
const NameAnnotation = "io.containerd.image.name"

// Archive is a tar of an OCI layout, from which "ctr images import" makes the records that Build would.
type Archive struct {
	// KeepLayers is that of all its images.
	KeepLayers bool
	members    []member
}

// member has either data or a layer.
type member struct {
	name  string
	size  int64
	data  []byte
	layer *oci.Layer
}

// Archives returns an archive of the images whose layers are not kept, and one of the rest, leaving out an empty one.
func Archives(images []Image) ([]*Archive, []manifests.CachedImage, error) {
	all, err := newPlan(images)
	if err != nil {
		return nil, nil, err
	}
	var archives []*Archive
	for _, keep := range []bool{false, true} {
		own := slices.DeleteFunc(slices.Clone(images), func(i Image) bool { return i.KeepLayers != keep })
		if len(own) == 0 {
			continue
		}
		a, err := newArchive(own)
		if err != nil {
			return nil, nil, err
		}
		archives = append(archives, a)
	}
	return archives, all.images, nil
}

func newArchive(images []Image) (*Archive, error) {
	a := &Archive{KeepLayers: images[0].KeepLayers}
	for i := range images {
		images[i].KeepLayers = true // so that the plan lists each layer once
	}
	p, err := newPlan(images)
	if err != nil {
		return nil, err
	}
	index := v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex}
	for _, name := range slices.Sorted(maps.Keys(p.records)) {
		target := p.records[name].target
		index.Manifests = append(index.Manifests, v1.Descriptor{
			MediaType: target.MediaType, Digest: target.Digest, Size: int64(len(target.Data)), Annotations: map[string]string{NameAnnotation: name},
		})
	}
	document, err := json.Marshal(index)
	if err != nil {
		return nil, err
	}
	add := func(name string, data []byte) {
		a.members = append(a.members, member{name: name, size: int64(len(data)), data: data})
	}
	add(v1.ImageLayoutFile, []byte(`{"imageLayoutVersion":"`+v1.ImageLayoutVersion+`"}`))
	add(v1.ImageIndexFile, document)
	for _, doc := range p.documents {
		add("blobs/sha256/"+doc.Digest.Encoded(), doc.Data)
	}
	for _, k := range p.kept {
		a.members = append(a.members, member{name: "blobs/sha256/" + k.Digest.Encoded(), size: k.Size, layer: &k.Layer})
	}
	return a, nil
}

// Size is the length of what Write writes. In GNU's format a header is one block, whatever the member's size.
func (a *Archive) Size() int64 {
	const block = 512
	size := int64(2 * block)
	for _, m := range a.members {
		size += block + (m.size+block-1)/block*block
	}
	return size
}

// Key differs between archives that differ. A layer's name is its digest.
func (a *Archive) Key() string {
	inputs := []any{a.KeepLayers}
	for _, m := range a.members {
		inputs = append(inputs, m.name, m.size, m.data)
	}
	return cache.Key(inputs...)
}

// Write downloads the layers that are not in the cache as it comes to them.
func (a *Archive) Write(ctx context.Context, to io.Writer) error {
	w := tar.NewWriter(to)
	for _, m := range a.members {
		err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: m.name, Mode: blobMode, Size: m.size, Format: tar.FormatGNU})
		switch {
		case err != nil:
		case m.layer == nil:
			_, err = w.Write(m.data)
		default:
			err = m.layer.ReadBlob(ctx, func(blob io.Reader) error {
				_, err := io.Copy(w, blob)
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}
