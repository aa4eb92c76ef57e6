// Package sourcetest makes small manifests and bundles for the tests of inspect and diff.
package sourcetest

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/manifests"
)

// Manifest returns a minimal manifest, for an image named worker.
func Manifest() *manifests.Manifest {
	return &manifests.Manifest{
		APIVersion: manifests.APIVersion, Kind: manifests.KindManifest, Name: "worker",
		Distro: "debian", Release: "trixie", Arch: "amd64", Kubernetes: []string{"1.34.3"},
	}
}

// Save writes a file in a temporary directory, and returns its path.
func Save(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o644))
	return path
}

// SaveManifest writes a manifest, and returns its path.
func SaveManifest(t testing.TB, m *manifests.Manifest) string {
	t.Helper()
	document, err := m.Marshal()
	check(t, err)
	return Save(t, "any name", document)
}

// Member is a file in a bundle.
type Member struct{ Name, Content string }

// SaveBundle writes a bundle, and returns its path.
func SaveBundle(t testing.TB, index bundle.Index, members ...Member) string {
	t.Helper()
	var out bytes.Buffer
	w, err := bundle.NewWriter(&out, index, time.Unix(tree.Epoch, 0))
	check(t, err)
	for _, m := range members {
		check(t, w.Start(m.Name, 0o644, int64(len(m.Content))))
		_, err := w.Write([]byte(m.Content))
		check(t, err)
	}
	check(t, w.Close())
	return Save(t, "any name", out.Bytes())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
