package imagestore

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/manifests"
)

// Labels by which containerd's collector finds what an image needs. It removes all else.
const (
	labelManifest = "containerd.io/gc.ref.content.m.%d"
	labelConfig   = "containerd.io/gc.ref.content.config"
	labelLayer    = "containerd.io/gc.ref.content.l.%d"
	labelSnapshot = "containerd.io/gc.ref.snapshot." + snapshotter

	labelDiffID = "containerd.io/uncompressed"
)

// plan is what the store will hold, each thing once however many images share it.
type plan struct {
	snapshots []*snapshot // parents first
	kept      []keptLayer
	documents []oci.Document
	blobs     map[digest.Digest]blob
	records   map[string]record // by name
	images    []manifests.CachedImage
}

type keptLayer struct {
	oci.Layer
	name string
}

type blob struct {
	size   int64
	labels map[string]string
}

type record struct {
	target oci.Document
	pinned bool
}

func newPlan(images []Image) (*plan, error) {
	// CRI knows an image by its config, and one pinned name pins it under all.
	pinned := map[digest.Digest]bool{}
	for _, img := range images {
		pinned[img.Config.Digest] = pinned[img.Config.Digest] || img.Pinned
	}
	p := &plan{blobs: map[digest.Digest]blob{}, records: map[string]record{}}
	for _, img := range images {
		img.Pinned = pinned[img.Config.Digest]
		if err := p.addNames(img); err != nil {
			return nil, err
		}
		p.addContent(img, p.addSnapshots(img))
	}
	return p, nil
}

// addNames makes the records of a pull: by tag, by digest and by id.
func (p *plan) addNames(img Image) error {
	r := record{target: img.Target(), pinned: img.Pinned}
	if img.Tag != "" {
		name := img.Repository + ":" + img.Tag
		if old, ok := p.records[name]; ok && old.target.Digest != r.target.Digest {
			return fmt.Errorf("%s would name two images, %s and %s; list only one of them", name, old.target.Digest, r.target.Digest)
		}
		p.records[name] = r
	}
	p.records[img.Repository+"@"+img.Digest] = r
	id := img.Config.Digest.String()
	if _, ok := p.records[id]; !ok {
		p.records[id] = r
	}
	cached := manifests.CachedImage{Ref: img.Ref, Digest: img.Digest, ID: id, Pinned: img.Pinned}
	if !slices.ContainsFunc(p.images, func(other manifests.CachedImage) bool { return reflect.DeepEqual(other, cached) }) {
		p.images = append(p.images, cached)
	}
	return nil
}

// addSnapshots returns the image's top snapshot, or nil if it has no layers.
func (p *plan) addSnapshots(img Image) (top *snapshot) {
	for i, layer := range img.Layers {
		// OCI image specification, "Layer ChainID".
		chainID := layer.DiffID
		if top != nil {
			chainID = digest.FromString(top.chainID.String() + " " + layer.DiffID.String())
		}
		at := slices.IndexFunc(p.snapshots, func(s *snapshot) bool { return s.chainID == chainID })
		if at < 0 {
			at = len(p.snapshots)
			p.snapshots = append(p.snapshots, &snapshot{
				id: uint64(at + 1), chainID: chainID, parent: top, layer: layer,
				name: fmt.Sprintf("%s layer %d", img.Ref, i+1), done: make(chan struct{}),
			})
		}
		top = p.snapshots[at]
	}
	return top
}

func (p *plan) addContent(img Image, top *snapshot) {
	child := img.Manifest.Digest
	for _, index := range slices.Backward(img.Indexes) {
		p.addDocument(index.Document)[fmt.Sprintf(labelManifest, index.Chosen)] = child.String()
		child = index.Digest
	}
	manifest, config := p.addDocument(img.Manifest), p.addDocument(img.Config)
	manifest[labelConfig] = img.Config.Digest.String()
	if top != nil {
		config[labelSnapshot] = top.chainID.String()
	}
	if !img.KeepLayers {
		return
	}
	for i, layer := range img.Layers {
		manifest[fmt.Sprintf(labelLayer, i)] = layer.Digest.String()
		if _, ok := p.blobs[layer.Digest]; !ok {
			p.blobs[layer.Digest] = blob{size: layer.Size, labels: map[string]string{labelDiffID: layer.DiffID.String()}}
			p.kept = append(p.kept, keptLayer{layer, fmt.Sprintf("%s blob %d", img.Ref, i+1)})
		}
	}
}

// addDocument returns the document's labels, to add to.
func (p *plan) addDocument(doc oci.Document) map[string]string {
	if _, ok := p.blobs[doc.Digest]; !ok {
		p.blobs[doc.Digest] = blob{size: int64(len(doc.Data)), labels: map[string]string{}}
		p.documents = append(p.documents, doc)
	}
	return p.blobs[doc.Digest].labels
}
