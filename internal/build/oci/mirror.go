package oci

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/limit"
)

// Mirror is the OCI layout of a mirror that is being filled. It is safe for concurrent use.
type Mirror struct {
	to *mirror.Writer
	// own reads only the cache and this layout.
	own, from *Client

	mu    sync.Mutex
	index v1.Index
}

// OpenMirror makes the layout if necessary. Images that it lacks come from this client.
func (c *Client) OpenMirror(to *mirror.Writer, log *slog.Logger) (*Mirror, error) {
	m := &Mirror{to: to, from: c, own: New(fetch.Options{Cache: c.cache, Mirror: to.Path(""), Offline: true})}
	path := to.Path(inMirror(v1.ImageIndexFile))
	data, err := limit.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil && json.Unmarshal(data, &m.index) != nil {
		log.Warn(path + " was corrupt and is rewritten; mirror the other recipes again, so that their images are listed")
		m.index = v1.Index{}
	}
	marker, err := json.Marshal(v1.ImageLayout{Version: v1.ImageLayoutVersion})
	if err != nil {
		return nil, err
	}
	// The marker comes last, so that a directory that has it has an index.
	if err := m.writeIndex(); err != nil {
		return nil, err
	}
	return m, to.Replace(inMirror(v1.ImageLayoutFile), marker)
}

func inMirror(name string) string { return fetch.MirrorName(fetch.MirrorImages, name) }

func mirroredBlob(d digest.Digest) mirror.File {
	return mirror.File{Name: inMirror(blobPath(d)), SHA256: d.Encoded()}
}

// Add copies an image's indexes and its variant for linux/arch, and only then lists it.
func (m *Mirror) Add(ctx context.Context, pin Pin, arch string) error {
	// This brings the layout's intact documents into the cache, so that no registry is asked for them.
	_, _ = m.own.Open(ctx, pin, arch)
	img, err := m.from.Open(ctx, pin, arch)
	if err != nil {
		return err
	}
	for _, l := range img.Layers {
		if _, ok := m.to.Find(mirroredBlob(l.Digest)); ok {
			continue
		}
		err := l.ReadBlob(ctx, func(content io.Reader) error {
			_, err := m.to.Add(mirroredBlob(l.Digest), content)
			return err
		})
		if err != nil {
			return err
		}
	}
	documents := []Document{img.Config, img.Manifest}
	for _, index := range img.Indexes {
		documents = append(documents, index.Document)
	}
	for _, d := range documents {
		if err := m.to.AddBytes(mirroredBlob(d.Digest).Name, d.Data); err != nil {
			return err
		}
	}
	return m.list(img)
}

// list gives an image its name in the index. One that had the same tag stays, as REPOSITORY@DIGEST.
func (m *Mirror) list(img *Image) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, err := parseRef(img.Ref)
	if err != nil {
		return err
	}
	target := img.Target()
	byDigest := func(d digest.Digest) string { return r.repository() + "@" + d.String() }
	named := func(name string) func(v1.Descriptor) bool {
		return func(d v1.Descriptor) bool { return refName(d) == name }
	}
	hasTag := func(d v1.Descriptor) bool { return r.isNamed(refName(d)) }
	name, all := r.String(), m.index.Manifests
	// A tag beside a digest was never resolved, so it is not listed.
	// And two locks must not take the tag from each other at every run.
	if r.digest != "" || slices.ContainsFunc(all, named(byDigest(target.Digest))) && slices.ContainsFunc(all, hasTag) {
		name = byDigest(target.Digest)
	} else {
		for _, d := range all {
			if hasTag(d) && d.Digest != target.Digest {
				delete(d.Annotations, annotationName)
				d.Annotations[v1.AnnotationRefName] = byDigest(d.Digest)
			}
		}
	}
	m.index.Manifests = append(slices.DeleteFunc(all, named(name)), v1.Descriptor{
		MediaType: target.MediaType, Digest: target.Digest, Size: int64(len(target.Data)), Annotations: map[string]string{v1.AnnotationRefName: name},
	})
	return m.writeIndex()
}

// writeIndex sorts the entries, so that the order of the runs leaves no trace.
func (m *Mirror) writeIndex() error {
	all := append([]v1.Descriptor{}, m.index.Manifests...)
	slices.SortStableFunc(all, func(a, b v1.Descriptor) int { return strings.Compare(refName(a), refName(b)) })
	m.index.Manifests = slices.CompactFunc(all, func(a, b v1.Descriptor) bool { return refName(a) == refName(b) && a.Digest == b.Digest })
	m.index.Versioned, m.index.MediaType = specs.Versioned{SchemaVersion: 2}, v1.MediaTypeImageIndex
	data, err := json.MarshalIndent(m.index, "", "  ")
	if err != nil {
		return err
	}
	return m.to.Replace(inMirror(v1.ImageIndexFile), append(data, '\n'))
}
