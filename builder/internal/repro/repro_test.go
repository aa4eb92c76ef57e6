package repro

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/internal/output"
	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

// buildBundles writes a bundle with the same content under each name, all into one directory, and returns the last build.
func buildBundles(t *testing.T, content string, names ...string) Build {
	o := output.Options{
		Dir: t.TempDir(), CycloneDX: true, Provenance: true, Checksums: true,
		Cache: fakeregistry.Cache(t, t.TempDir()), Log: slog.New(slog.DiscardHandler),
	}
	var last Build
	for _, name := range names {
		m := &manifests.Manifest{Name: name, Kubernetes: []string{content}}
		plan := &layers.BundlePlan{Manifest: m, Inputs: content, Write: func(_ context.Context, to io.Writer, _ func(int64)) error {
			_, err := io.WriteString(to, content)
			return err
		}}
		files, err := output.Write(t.Context(), output.Product{Manifest: m, Bundle: plan, Lock: &manifests.Lock{}}, o)
		if err != nil {
			t.Fatal(err)
		}
		last = Build{m, files}
	}
	return last
}

func TestOnlyABuildsOwnChecksumsMustRepeat(t *testing.T) {
	first := buildBundles(t, "one", "b", "a")
	if err := Compare(t.Context(), first, buildBundles(t, "one", "a")); err != nil {
		t.Error(err)
	}
	e, ok := errors.AsType[*Error](Compare(t.Context(), first, buildBundles(t, "two", "a")))
	if !ok || len(e.Outputs) != 5 || filepath.Base(e.Outputs[4]) != "SHA256SUMS" {
		t.Errorf("want all five files to differ, got %v", e)
	}
}

func TestErrorNamesTheLayersAndFilesThatDiffer(t *testing.T) {
	build := func(date string) Build {
		raw := imagetest.Raw(t, 224<<20, 1, tree.NewFile("/date", 0o644, []byte(date)), tree.NewFile("/"+date, 0o644, nil))
		m := &manifests.Manifest{Layers: []manifests.ManifestLayer{{Name: "base"}, {Name: "run[0]", SHA256: date}}}
		return Build{m, []output.File{{Format: "raw", Path: raw}}}
	}
	e, ok := errors.AsType[*Error](Compare(t.Context(), build("mon"), build("tue")))
	want := []string{"/date: content", "/mon: only in the first", "/tue: only in the second"}
	if !ok || !slices.Equal(e.Layers, []string{"run[0]"}) || !slices.Equal(e.Files, want) {
		t.Errorf("got %v", e)
	}
}
