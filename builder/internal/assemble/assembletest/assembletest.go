// Package assembletest plans small images for tests, with the code that a build uses.
package assembletest

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/assemble"
	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

// Plan lays out imagetest.Node and the extra entries on a disk of the given size, as a recipe spells it.
// The image passes verify's checks, unless edit, which may be nil, makes the manifest wrong.
func Plan(
	t testing.TB, size string, edit func(*manifests.Manifest), extra ...tree.Entry,
) (*assemble.Image, *manifests.Manifest, error) {
	t.Helper()
	m, entries := imagetest.Node(t)
	view, err := tree.Merge(tree.Layer{Name: "all", Tree: imagetest.Tree(t, slices.Concat(entries, extra)...)})
	if err != nil {
		t.Fatal(err)
	}
	imagetest.RecordFiles(t, view, m)
	if edit != nil {
		edit(m)
	}
	imagetest.WriteManifest(t, view, m)
	c, err := cache.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	image, err := assemble.Plan(t.Context(), &layers.Root{View: view, Groups: view.Groups(), Manifest: m}, assemble.Options{
		Recipe: &manifests.Recipe{Disk: manifests.Disk{Size: size}},
		Agent:  view.Stat(paths.Agent).Data.Bytes,
		Cache:  c,
		Log:    slog.New(slog.DiscardHandler),
	})
	return image, m, err
}
