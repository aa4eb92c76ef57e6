package oci

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodebake/nodebake/internal/build/mirror"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
)

// fillMirror is one run with an empty cache.
func fillMirror(t *testing.T, dir string, pins ...Pin) (_ mirror.Totals, warnings string, err error) {
	var log bytes.Buffer
	w := fakeregistry.Must(mirror.Open(t.Context(), dir, nil))
	defer w.Close()
	m := fakeregistry.Must(newClient(t, fetch.Options{}).OpenMirror(w, slog.New(slog.NewTextHandler(&log, nil))))
	for i := 0; i < len(pins) && err == nil; i++ {
		err = m.Add(t.Context(), pins[i], "amd64")
	}
	return w.Totals(), log.String(), err
}

// wantListed has go-containerregistry check the layout, which must list just these names.
func wantListed(t *testing.T, dir string, want ...string) {
	t.Helper()
	top := fakeregistry.Must(layout.ImageIndexFromPath(filepath.Join(dir, "images")))
	var names []string
	for _, d := range fakeregistry.Must(top.IndexManifest()).Manifests {
		names = append(names, d.Annotations[v1.AnnotationRefName])
		var image ggcr.Image
		if d.MediaType.IsIndex() {
			index := fakeregistry.Must(top.ImageIndex(d.Digest))
			image = fakeregistry.Must(index.Image(fakeregistry.Must(index.IndexManifest()).Manifests[1].Digest))
		} else {
			image = fakeregistry.Must(top.Image(d.Digest))
		}
		if err := validate.Image(image); err != nil {
			t.Errorf("%s: %v", names[len(names)-1], err)
		}
	}
	slices.Sort(want)
	if !slices.Equal(names, want) {
		t.Errorf("the layout lists %q, want %q", names, want)
	}
}

func TestFillingAMirror(t *testing.T) {
	registry, dir := fakeregistry.NewRegistry(t, nil), t.TempDir()
	image := func(platform, content string) ggcr.Image {
		return fakeregistry.Image(platform, fakeregistry.Gzip(fakeregistry.File("file", content)))
	}
	first, second, third := fakeregistry.Index(image("linux/arm64", "arm"), image("linux/amd64", "first")), image("linux/amd64", "second"), image("linux/amd64", "third")
	old := Pin{Ref: registry.Add("app:1", first), Digest: fakeregistry.Digest(first)}
	moved := Pin{Ref: registry.Add("app:1", second), Digest: fakeregistry.Digest(second)}
	registry.Add("app:other", third)
	both := Pin{Ref: old.Ref + "@" + fakeregistry.Digest(third), Digest: fakeregistry.Digest(third)}
	repository := registry.Host + "/app@"
	fill := func(what string, wantCopied, wantRepaired int, wantWarning string, pins ...Pin) {
		t.Helper()
		got, warnings, err := fillMirror(t, dir, pins...)
		if err != nil || got.Copied != wantCopied || got.Repaired != wantRepaired || !strings.Contains(warnings, wantWarning) {
			t.Fatalf("%s: %+v, %v, with the warnings %q", what, got, err, warnings)
		}
	}

	fill("an index, and only its own platform", 4, 0, "", old)
	wantListed(t, dir, old.Ref)
	fill("the tag has moved", 6, 0, "", moved, both)
	asked := registry.Requests.Load()
	fill("nothing is new", 0, 0, "", moved, both, old)
	if registry.Requests.Load() != asked {
		t.Error("the registry was asked for what the mirror has")
	}
	wantListed(t, dir, moved.Ref, repository+old.Digest, repository+both.Digest)

	offline := newClient(t, fetch.Options{Mirror: dir, Offline: true})
	if pin, err := offline.Resolve(t.Context(), old.Ref, "amd64"); err != nil || pin.Digest != moved.Digest {
		t.Errorf("the tag gives %+v, %v", pin, err)
	}
	for _, pin := range []Pin{old, moved, both} {
		fakeregistry.Must(readLayers(t, fakeregistry.Must(offline.Open(t.Context(), pin, "amd64"))))
	}

	for _, name := range append(fakeregistry.Must(filepath.Glob(filepath.Join(dir, "images/blobs/*/*"))), filepath.Join(dir, "images/index.json")) {
		fakeregistry.Check(os.Truncate(name, 5))
	}
	fill("all is corrupt", 10, 10, "index.json was corrupt", old, moved, both)
	wantListed(t, dir, moved.Ref, repository+old.Digest, repository+both.Digest)
}

func TestAnImageThatCannotBeCopiedIsNotListed(t *testing.T) {
	image, source, dir := sample("linux/amd64", "x"), t.TempDir(), t.TempDir()
	fakeregistry.AddToLayout(filepath.Join(source, "images"), "example.test/app:1", image)
	last := fakeregistry.Must(fakeregistry.Must(image.Layers())[2].Digest())
	fakeregistry.Check(os.Remove(filepath.Join(source, "images/blobs/sha256", last.Hex)))

	w := fakeregistry.Must(mirror.Open(t.Context(), dir, nil))
	defer w.Close()
	m := fakeregistry.Must(newClient(t, fetch.Options{Mirror: source, Offline: true}).OpenMirror(w, nil))
	wantError(t, m.Add(t.Context(), Pin{Ref: "example.test/app:1", Digest: fakeregistry.Digest(image)}, "amd64"), "example.test/app:1", last.Hex)
	wantListed(t, dir)
}
