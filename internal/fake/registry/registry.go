// Package registry makes container images and registries for tests. The formats
// are written by go-containerregistry, not by the code under test.
package registry

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/nodebake/nodebake/internal/cache"
)

// Must returns v. It is for steps of a test's set-up that cannot fail.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Check is Must for a step with no result.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Cache opens a cache that lasts as long as the test.
func Cache(t *testing.T, dir string) *cache.Cache {
	c := Must(cache.Open(dir))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// Member is an entry of a tar archive.
type Member struct {
	tar.Header
	Content string
}

// File returns a file of root's.
func File(name, content string) Member {
	return Member{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644}, content}
}

// Dir returns a directory of root's.
func Dir(name string, mode int64) Member {
	return Member{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}}
}

// Symlink returns a symlink of root's.
func Symlink(name, target string) Member {
	return Member{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// Link returns a hard link to a File.
func Link(name, target string) Member {
	return Member{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target, Mode: 0o644}}
}

// Owner returns m with another owner.
func (m Member) Owner(uid, gid int) Member {
	m.Uid, m.Gid = uid, gid
	return m
}

// Xattrs returns m with xattrs, given as name, value, name, value and so on.
func (m Member) Xattrs(pairs ...string) Member {
	m.PAXRecords = map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		m.PAXRecords["SCHILY.xattr."+pairs[i]] = pairs[i+1]
	}
	return m
}

// Tar returns an archive.
func Tar(members ...Member) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, m := range members {
		m.Size = int64(len(m.Content))
		if m.ModTime.IsZero() {
			m.ModTime = time.Unix(1_600_000_000, 0)
		}
		Check(w.WriteHeader(&m.Header))
		Must(io.WriteString(w, m.Content))
	}
	Check(w.Close())
	return buf.Bytes()
}

// Gzip returns a gzip layer.
func Gzip(members ...Member) v1.Layer { return compressed(Tar(members...), types.OCILayer) }

// Zstd returns a zstd layer.
func Zstd(members ...Member) v1.Layer {
	return compressed(Must(zstd.NewWriter(nil)).EncodeAll(Tar(members...), nil), types.OCILayerZStd)
}

// Plain returns a layer that is not compressed.
func Plain(members ...Member) v1.Layer {
	return static.NewLayer(Tar(members...), types.OCIUncompressedLayer)
}

func compressed(data []byte, mediaType types.MediaType) v1.Layer {
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	return Must(tarball.LayerFromOpener(open, tarball.WithMediaType(mediaType)))
}

// Image returns an image for a platform such as linux/amd64.
func Image(platform string, layers ...v1.Layer) v1.Image {
	p := Must(v1.ParsePlatform(platform))
	config := &v1.ConfigFile{OS: p.OS, Architecture: p.Architecture, Variant: p.Variant, RootFS: v1.RootFS{Type: "layers"}}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	return Must(mutate.AppendLayers(Must(mutate.ConfigFile(base, config)), layers...))
}

// Index returns an image of several platforms.
func Index(images ...v1.Image) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, img := range images {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: Must(img.ConfigFile()).Platform()}})
	}
	return index
}

// Digest returns the digest of an image, index or layer.
func Digest(of interface{ Digest() (v1.Hash, error) }) string { return Must(of.Digest()).String() }

// AddToLayout adds an image or index to the OCI layout in dir, making the layout if necessary.
func AddToLayout(dir, refName string, what remote.Taggable) {
	l, err := layout.FromPath(dir)
	if err != nil {
		l = Must(layout.Write(dir, empty.Index))
	}
	named := layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": refName})
	if index, ok := what.(v1.ImageIndex); ok {
		Check(l.AppendIndex(index, named))
	} else {
		Check(l.AppendImage(what.(v1.Image), named))
	}
}

// Push uploads an image or index.
func Push(ref string, what remote.Taggable, opts ...remote.Option) {
	Check(remote.Push(Must(name.ParseReference(ref)), what, opts...))
}

// Registry is a registry on loopback.
type Registry struct {
	Host string
	// Requests counts what has arrived at Host.
	Requests atomic.Int64

	back string
}

// Front answers a request, or passes it to the registry behind.
type Front func(w http.ResponseWriter, r *http.Request, registry http.Handler)

// NewRegistry starts a registry. front may be nil.
func NewRegistry(t *testing.T, front Front) *Registry {
	reg, store := &Registry{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	public := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reg.Requests.Add(1)
		if front == nil {
			store.ServeHTTP(w, r)
		} else {
			front(w, r, store)
		}
	}))
	back := httptest.NewServer(store)
	t.Cleanup(public.Close)
	t.Cleanup(back.Close)
	reg.Host, reg.back = strings.TrimPrefix(public.URL, "http://"), strings.TrimPrefix(back.URL, "http://")
	return reg
}

// Add stores an image or index as REPOSITORY:TAG, unseen by the front, and returns its reference.
func (r *Registry) Add(repoTag string, what remote.Taggable) string {
	Push(r.back+"/"+repoTag, what)
	return r.Host + "/" + repoTag
}
