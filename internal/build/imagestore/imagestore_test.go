package imagestore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/manifests"
)

func amd64(layers ...ggcr.Layer) ggcr.Image { return fakeregistry.Image("linux/amd64", layers...) }

// open gives an image or index as it would come from an OCI layout.
func open(t *testing.T, ref string, what remote.Taggable) Image {
	t.Helper()
	dir := t.TempDir()
	fakeregistry.AddToLayout(dir, ref, what)
	img, err := oci.New(fetch.Options{}).OpenLocal(t.Context(), ref, dir, "amd64")
	if err != nil {
		t.Fatal(err)
	}
	return Image{Image: img}
}

// store is the result of a build.
type store struct {
	*tree.View
	parts  []Part
	images []manifests.CachedImage
}

func build(ctx context.Context, c *cache.Cache, o Options, images ...Image) (store, error) {
	parts, cached, err := Build(ctx, c, images, o)
	if err != nil {
		return store{}, err
	}
	var layers []tree.Layer
	for _, p := range parts {
		layers = append(layers, tree.Layer{Name: p.Name, Tree: p.Tree})
	}
	view, err := tree.Merge(layers...)
	return store{view, parts, cached}, err
}

func mustBuild(t *testing.T, o Options, images ...Image) store {
	t.Helper()
	s, err := build(t.Context(), fakeregistry.Cache(t, t.TempDir()), o, images...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// fingerprint covers all that reaches the disk.
func (s store) fingerprint() string {
	groups := s.Groups()
	for _, g := range groups {
		for i, e := range g.Entries {
			g.Entries[i] = new(*e)
			g.Entries[i].Data = tree.Data{}
		}
	}
	return cache.Key(groups)
}

func (s store) partNames() (names []string) {
	for _, p := range s.parts {
		names = append(names, p.Name)
	}
	return names
}

func TestSharingAndNames(t *testing.T) {
	base, empty := fakeregistry.Gzip(fakeregistry.File("base", "b")), fakeregistry.Gzip()
	one, two := amd64(base, empty, empty), amd64(fakeregistry.Zstd(fakeregistry.File("base", "b")), fakeregistry.Plain(fakeregistry.File("two", "2")))
	index := fakeregistry.Index(one)
	images := []Image{
		open(t, "example.test/one:1", index), open(t, "two:2@"+fakeregistry.Digest(two), two),
		open(t, "example.test/alias@"+fakeregistry.Digest(one), one), open(t, "example.test/one:1", index),
	}
	images[2].Pinned = true
	s := mustBuild(t, Options{}, images...)

	twoRef := "docker.io/library/two:2@" + fakeregistry.Digest(two)
	if want := []string{
		"example.test/one:1 layer 1", "example.test/one:1 layer 2", "example.test/one:1 layer 3", twoRef + " layer 2", "image metadata",
	}; !slices.Equal(s.partNames(), want) {
		t.Errorf("the parts are %q", s.partNames())
	}
	oneID, twoID := fakeregistry.Must(one.ConfigName()).String(), fakeregistry.Must(two.ConfigName()).String()
	if want := []manifests.CachedImage{
		{Ref: "example.test/one:1", Digest: fakeregistry.Digest(index), ID: oneID, Pinned: true},
		{Ref: twoRef, Digest: fakeregistry.Digest(two), ID: twoID},
		{Ref: "example.test/alias@" + fakeregistry.Digest(one), Digest: fakeregistry.Digest(one), ID: oneID, Pinned: true},
	}; !reflect.DeepEqual(s.images, want) {
		t.Errorf("the images are %+v", s.images)
	}
	want := []Record{
		{"example.test/one:1", fakeregistry.Digest(index), true}, {"example.test/one@" + fakeregistry.Digest(index), fakeregistry.Digest(index), true}, {oneID, fakeregistry.Digest(index), true},
		{"docker.io/library/two:2", fakeregistry.Digest(two), false}, {"docker.io/library/two@" + fakeregistry.Digest(two), fakeregistry.Digest(two), false}, {twoID, fakeregistry.Digest(two), false},
		{"example.test/alias@" + fakeregistry.Digest(one), fakeregistry.Digest(one), true},
	}
	slices.SortFunc(want, func(a, b Record) int { return strings.Compare(a.Name, b.Name) })
	if got, err := List(fakeregistry.Must(s.ReadFile(MetaDB))); err != nil || !slices.Equal(got, want) {
		t.Errorf("the records are %+v, %v", got, err)
	}

	for p, mode := range map[string]uint32{
		Root: 0o700, metadataDir: 0o711, blobsDir: 0o755, overlayDir: 0o700, snapshotsDir + "/1": 0o700, snapshotsDir + "/2/fs": 0o755,
	} {
		if got := s.Stat(p).Mode; got != mode {
			t.Errorf("%s has mode %o, want %o", p, got, mode)
		}
	}
	s.Walk("/", func(e *tree.Entry) {
		if e.Implied == strings.HasPrefix(e.Path, Root) {
			t.Errorf("%s: Implied is %t", e.Path, e.Implied)
		}
	})
}

func TestOneTagForTwoImages(t *testing.T) {
	_, err := build(t.Context(), fakeregistry.Cache(t, t.TempDir()), Options{}, open(t, "app:1", amd64(fakeregistry.Gzip())), open(t, "app:1", amd64(fakeregistry.Gzip(fakeregistry.File("a", "")))))
	if err == nil || !strings.Contains(err.Error(), "docker.io/library/app:1 would name two images") {
		t.Errorf("got %v", err)
	}
}

// many gives enough records for the databases to have branch pages, and snapshot ids of two bytes.
func many(t *testing.T) (images []Image) {
	for i := range 14 {
		layers := []ggcr.Layer{fakeregistry.Plain(fakeregistry.Dir("d", 0o700), fakeregistry.File("d/base", ""))}
		for j := range 10 {
			layers = append(layers, fakeregistry.Plain(fakeregistry.File(fmt.Sprint("d/", i, "-", j), "")))
		}
		images = append(images, open(t, fmt.Sprint("app:", i), amd64(layers...)))
	}
	return images
}

func TestSameBytesEveryTime(t *testing.T) {
	images := many(t)
	want := mustBuild(t, Options{Workers: 1}, images...).fingerprint()
	for _, workers := range []int{2, 8} {
		if got := mustBuild(t, Options{Workers: workers}, images...).fingerprint(); got != want {
			t.Errorf("%d workers give another store than one", workers)
		}
	}
}

func TestRebuildNeedsNoLayer(t *testing.T) {
	reg, c := fakeregistry.NewRegistry(t, nil), fakeregistry.Cache(t, t.TempDir())
	img := amd64(fakeregistry.Gzip(fakeregistry.Dir("d", 0o700)), fakeregistry.Zstd(fakeregistry.File("d/b", "b")))
	pin := fakeregistry.Must(oci.New(fetch.Options{Cache: c}).Resolve(t.Context(), reg.Add("app:1", img), "amd64"))
	events := map[string]progress.State{}
	run := func(pinned bool) store {
		opened := fakeregistry.Must(oci.New(fetch.Options{Cache: c}).Open(t.Context(), pin, "amd64"))
		o := Options{Workers: 1, Progress: func(e progress.Event) { events[e.Task] = e.State }}
		return fakeregistry.Must(build(t.Context(), c, o, Image{Image: opened, Pinned: pinned, KeepLayers: true}))
	}
	cold := run(true)
	if !maps.Equal(events, map[string]progress.State{"unpack " + pin.Ref + " layer 1": progress.Done, "unpack " + pin.Ref + " layer 2": progress.Done}) {
		t.Errorf("the tasks ended as %v", events)
	}

	for _, l := range fakeregistry.Must(img.Layers()) {
		fakeregistry.Check(os.Remove(c.Path("blobs", fakeregistry.Must(l.Digest()).Hex)))
	}
	reg.Requests.Store(0)
	clear(events)
	warm, unpinned := run(true), run(false)
	if reg.Requests.Load() != 0 || len(events) != 0 || warm.fingerprint() != cold.fingerprint() {
		t.Errorf("the rebuild made %d requests and the reports %v, or differs", reg.Requests.Load(), events)
	}
	for i, p := range cold.parts {
		if last := i == len(cold.parts)-1; p.Cached || !warm.parts[i].Cached || unpinned.parts[i].Cached == last {
			t.Errorf("%s: Cached is %t, then %t, then %t", p.Name, p.Cached, warm.parts[i].Cached, unpinned.parts[i].Cached)
		}
	}
}

func TestAFailedLayerReleasesThoseAbove(t *testing.T) {
	bottom := fakeregistry.Gzip(fakeregistry.Dir("d", 0o700))
	reg := fakeregistry.NewRegistry(t, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if strings.HasSuffix(r.URL.Path, fakeregistry.Digest(bottom)) {
			registry = http.NotFoundHandler()
		}
		registry.ServeHTTP(w, r)
	})
	ref := reg.Add("app:1", amd64(bottom, fakeregistry.Gzip(fakeregistry.File("d/a", "")), fakeregistry.Gzip(fakeregistry.File("d/b", ""))))
	for _, workers := range []int{1, 8} {
		c := fakeregistry.Cache(t, t.TempDir())
		client := oci.New(fetch.Options{Cache: c})
		img := fakeregistry.Must(client.Open(t.Context(), fakeregistry.Must(client.Resolve(t.Context(), ref, "amd64")), "amd64"))
		_, err := build(t.Context(), c, Options{Workers: workers}, Image{Image: img})
		if err == nil || !strings.Contains(err.Error(), ref+": layer "+fakeregistry.Digest(bottom)) {
			t.Errorf("got %v", err)
		}
		if left := fakeregistry.Must(filepath.Glob(c.Path("trees", "*"))); len(left) != 0 {
			t.Errorf("the cache kept %v", left)
		}
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := build(ctx, fakeregistry.Cache(t, t.TempDir()), Options{Progress: func(progress.Event) { cancel() }}, open(t, "app", amd64(fakeregistry.Gzip(fakeregistry.File("a", "")))))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestListRefusesADamagedDatabase(t *testing.T) {
	db := fakeregistry.Must(mustBuild(t, Options{}, open(t, "app", amd64(fakeregistry.Gzip()))).ReadFile(MetaDB))
	for name, corrupt := range map[string][]byte{
		"empty":     nil,
		"text":      []byte(strings.Repeat("text", 10000)),
		"cut short": db[:3*pageSize],
		"zeroed":    append(slices.Clone(db[:2*pageSize]), make([]byte, len(db)-2*pageSize)...),
	} {
		if records, err := List(corrupt); err == nil {
			t.Errorf("%s: got %v", name, records)
		}
	}
}
