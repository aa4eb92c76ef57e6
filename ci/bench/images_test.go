//go:build bench && linux

package bench_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"github.com/nodebake/nodebake/ci/internal/harness"
)

// imageSpec describes a generated container image. No two seeds share any content.
type imageSpec struct{ Seed, Files, Bytes int }

const layersPerImage = 4

// layout returns the directory of an OCI layout with the image.
func (s imageSpec) layout(t *testing.T) string {
	return kept(t, "image", s, func(dir string) {
		out, err := layout.Write(dir, empty.Index)
		check(t, err)
		check(t, os.MkdirAll(dir+"/blobs/sha256", 0o755))
		put := func(mediaType types.MediaType, document any) v1.Descriptor {
			data := harness.JSON(t, document)
			digest := hashOf(sha256.Sum256(data))
			check(t, out.WriteBlob(digest, io.NopCloser(bytes.NewReader(data))))
			return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: int64(len(data))}
		}
		config := v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}}
		manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1}
		for n := range layersPerImage {
			layer, diffID := s.writeLayer(t, dir+"/blobs/sha256/", n)
			manifest.Layers, config.RootFS.DiffIDs = append(manifest.Layers, layer), append(config.RootFS.DiffIDs, diffID)
		}
		manifest.Config = put(types.OCIConfigJSON, config)
		check(t, out.AppendDescriptor(put(types.OCIManifestSchema1, manifest)))
	})
}

func hashOf(sum [sha256.Size]byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sum)}
}

// writeLayer writes many small files and a few large ones, as an application has.
func (s imageSpec) writeLayer(t *testing.T, blobs string, n int) (layer v1.Descriptor, diffID v1.Hash) {
	f, err := os.Create(blobs + "layer")
	check(t, err)
	defer f.Close()
	packed, plain := sha256.New(), sha256.New()
	zip, err := gzip.NewWriterLevel(io.MultiWriter(f, packed), gzip.BestSpeed)
	check(t, err)
	archive := tar.NewWriter(io.MultiWriter(zip, plain))
	random := rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, s, n)))
	const perDir = 250
	files, left := s.Files/layersPerImage, s.Bytes/layersPerImage
	var dir string
	for i := range files {
		if i%perDir == 0 {
			dir = fmt.Sprintf("app%d-%d/", n, i/perDir)
			check(t, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}))
		}
		size := min(left, int(random.Uint64()%4096))
		// A directory's last file makes up the directory's share of the bytes.
		if i%perDir == perDir-1 || i == files-1 {
			size = max(0, left-s.Bytes/layersPerImage*(files-1-i)/files)
		}
		left -= size
		check(t, archive.WriteHeader(&tar.Header{Name: fmt.Sprint(dir, "file", i), Mode: 0o644, Size: int64(size)}))
		_, err := archive.Write(content(random, size))
		check(t, err)
	}
	check(t, errors.Join(archive.Close(), zip.Close(), f.Close()))
	digest := hashOf([sha256.Size]byte(packed.Sum(nil)))
	check(t, os.Rename(f.Name(), blobs+digest.Hex))
	return v1.Descriptor{MediaType: types.OCILayer, Digest: digest, Size: sizeOf(t, blobs+digest.Hex)}, hashOf([sha256.Size]byte(plain.Sum(nil)))
}

// content returns bytes that gzip shrinks to under half, as it does programs.
func content(random *rand.ChaCha8, size int) []byte {
	const fresh, period = 48, 128
	data := make([]byte, size)
	for rest := data; len(rest) > 0; rest = rest[min(period, len(rest)):] {
		chunk := rest[:min(period, len(rest))]
		n, _ := random.Read(chunk[:min(fresh, len(chunk))])
		for n < len(chunk) {
			n += copy(chunk[n:], chunk[:n])
		}
	}
	return data
}
