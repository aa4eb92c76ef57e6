package oci

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
)

func newClient(t *testing.T, o fetch.Options) *Client {
	if o.Cache == nil {
		o.Cache = fakeregistry.Cache(t, t.TempDir())
	}
	o.Retry.InitialDelay = time.Millisecond
	return New(o)
}

func sample(platform, content string) ggcr.Image {
	return fakeregistry.Image(platform, fakeregistry.Gzip(fakeregistry.File("a", content)), fakeregistry.Zstd(fakeregistry.File("b", content)), fakeregistry.Plain(fakeregistry.File("c", content)))
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", phrases)
	}
	for _, p := range phrases {
		if !strings.Contains(err.Error(), p) {
			t.Errorf("the error lacks %q: %v", p, err)
		}
	}
}

// readLayers reads all layers side by side, and returns the digests of what they unpack to.
func readLayers(t *testing.T, img *Image) ([]string, error) {
	var group errgroup.Group
	sums := make([]string, len(img.Layers))
	for i, l := range img.Layers {
		group.Go(func() error {
			return l.ReadTar(t.Context(), func(r io.Reader) error {
				d, err := digest.FromReader(r)
				sums[i] = d.String()
				return err
			})
		})
	}
	return sums, group.Wait()
}

func wantImage(t *testing.T, got *Image, want ggcr.Image) {
	t.Helper()
	if !bytes.Equal(got.Config.Data, fakeregistry.Must(want.RawConfigFile())) {
		t.Fatalf("the config is %s", got.Config.Data)
	}
	sums, err := readLayers(t, got)
	if err != nil {
		t.Fatal(err)
	}
	for i, l := range fakeregistry.Must(want.Layers()) {
		if sums[i] != fakeregistry.Must(l.DiffID()).String() {
			t.Errorf("layer %d unpacks to %s", i, sums[i])
		}
	}
}

func pull(t *testing.T, c *Client, ref string) *Image {
	t.Helper()
	pin, err := c.Resolve(t.Context(), ref, "amd64")
	if err != nil {
		t.Fatal(err)
	}
	img, err := c.Open(t.Context(), pin, "amd64")
	if err != nil {
		t.Fatal(err)
	}
	return img
}

func resolveError(t *testing.T, c *Client, ref string) error {
	_, err := c.Resolve(t.Context(), ref, "amd64")
	return err
}

func blobFile(layout, d string) string { return filepath.Join(layout, blobPath(digest.Digest(d))) }

func TestNormalize(t *testing.T) {
	d := "@" + digest.FromString("").String()
	for in, want := range map[string]string{
		"nginx":                          "docker.io/library/nginx:latest",
		"index.docker.io/me/app:1":       "docker.io/me/app:1",
		"localhost:5000/app":             "localhost:5000/app:latest",
		"nginx" + d:                      "docker.io/library/nginx" + d,
		"registry.k8s.io/pause:3.10" + d: "registry.k8s.io/pause:3.10" + d,
		"":                               "",
		"Nginx":                          "",
		"example.test/../app":            "",
		"app@sha256:abc":                 "",
	} {
		if got, err := Normalize(in); got != want || (err != nil) != (want == "") {
			t.Errorf("Normalize(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
}

func TestMultiPlatformByTagAndDigest(t *testing.T) {
	reg, want := fakeregistry.NewRegistry(t, nil), sample("linux/amd64", "x")
	index := fakeregistry.Index(sample("windows/amd64", "w"), sample("linux/386", "i"), sample("linux/amd64/v3", "v"), want, sample("linux/arm64", "a"))
	tagged, d := reg.Add("app:1", index), fakeregistry.Digest(index)
	for _, ref := range []string{tagged, reg.Host + "/app@" + d, reg.Host + "/app:gone@" + d} {
		img := pull(t, newClient(t, fetch.Options{}), ref)
		if img.Pin != (Pin{Ref: ref, Digest: d}) || img.Indexes[0].Chosen != 3 || img.Manifest.Digest.String() != fakeregistry.Digest(want) {
			t.Errorf("%s gave %+v, variant %d", ref, img.Pin, img.Indexes[0].Chosen)
		}
		wantImage(t, img, want)
	}
	nested := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index})
	wantImage(t, pull(t, newClient(t, fetch.Options{}), reg.Add("app:nested", nested)), want)
}

func TestOpenKeepsToThePinAndThenToTheCache(t *testing.T) {
	reg, want, o := fakeregistry.NewRegistry(t, nil), sample("linux/amd64", "old"), fetch.Options{Cache: fakeregistry.Cache(t, t.TempDir())}
	pin := pull(t, newClient(t, fetch.Options{}), reg.Add("app:1", fakeregistry.Index(want))).Pin
	reg.Add("app:1", sample("linux/amd64", "new"))
	wantImage(t, fakeregistry.Must(newClient(t, o).Open(t.Context(), pin, "amd64")), want)

	reg.Requests.Store(0)
	wantImage(t, fakeregistry.Must(newClient(t, o).Open(t.Context(), pin, "amd64")), want)
	if n := reg.Requests.Load(); n != 0 {
		t.Errorf("a warm cache made %d requests", n)
	}
	if pull(t, newClient(t, o), pin.Ref).Digest == pin.Digest {
		t.Error("resolving again did not see the tag move")
	}
	_, err := newClient(t, o).Open(t.Context(), Pin{Ref: pin.Ref, Digest: "sha256:../../x"}, "amd64")
	wantError(t, err, "not a SHA-256 digest")
}

func TestResolveNamesWhatIsWrong(t *testing.T) {
	reg, c, arm := fakeregistry.NewRegistry(t, nil), newClient(t, fetch.Options{}), sample("linux/arm64", "x")
	for _, ref := range []string{reg.Add("app:single", arm), reg.Add("app:multi", fakeregistry.Index(arm, sample("unknown/unknown", "x")))} {
		wantError(t, resolveError(t, c, ref), ref+" has no linux/amd64 variant (it has linux/arm64)")
	}
	wantError(t, resolveError(t, c, reg.Host+"/app:none"), reg.Host+"/app:none", "404")
	chart := mutate.ConfigMediaType(empty.Image, types.MediaType("application/vnd.cncf.helm.config.v1+json"))
	wantError(t, resolveError(t, c, reg.Add("app:chart", chart)), "not a container image", "helm")
}

func TestMirror(t *testing.T) {
	reg, dir := fakeregistry.NewRegistry(t, nil), t.TempDir()
	mirrored, original := sample("linux/amd64", "mirror"), sample("linux/amd64", "origin")
	ref, other := reg.Add("app:1", original), reg.Add("other:1", original)
	fakeregistry.AddToLayout(filepath.Join(dir, "images"), ref, fakeregistry.Index(mirrored))
	web := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer web.Close()

	for _, o := range []fetch.Options{{Mirror: dir}, {Mirror: dir, Offline: true}, {Mirror: web.URL, MirrorOnly: true}} {
		img := pull(t, newClient(t, o), ref)
		wantImage(t, img, mirrored)
		if !img.FromMirror {
			t.Error("the pin is not marked as the mirror's")
		}
		wantImage(t, pull(t, newClient(t, o), reg.Host+"/app@"+img.Digest), mirrored)
	}
	wantError(t, resolveError(t, newClient(t, fetch.Options{Mirror: dir, MirrorOnly: true}), other), other, "not listed", "only the mirror")
	wantError(t, resolveError(t, newClient(t, fetch.Options{Mirror: web.URL, Offline: true}), ref), fetch.ErrOffline.Error())
	if n := reg.Requests.Load(); n != 0 {
		t.Errorf("the origin got %d requests", n)
	}

	img := pull(t, newClient(t, fetch.Options{Mirror: dir}), other)
	wantImage(t, img, original)
	if img.FromMirror {
		t.Error("the origin's pin is marked as the mirror's")
	}
}

func TestDamageIsFound(t *testing.T) {
	const ref = "example.test/app:1"
	img := sample("linux/amd64", "x")
	plainLayer := fakeregistry.Digest(fakeregistry.Must(img.Layers())[2])
	for _, corrupt := range []string{fakeregistry.Digest(img), fakeregistry.Must(img.ConfigName()).String(), plainLayer} {
		dir := t.TempDir()
		layout := filepath.Join(dir, "images")
		fakeregistry.AddToLayout(layout, ref, img)
		data := fakeregistry.Must(os.ReadFile(blobFile(layout, corrupt)))
		data[len(data)-1]++
		fakeregistry.Check(os.WriteFile(blobFile(layout, corrupt), data, 0o644))

		c := newClient(t, fetch.Options{Mirror: dir, Offline: true})
		for _, open := range []func() (*Image, error){
			func() (*Image, error) {
				return c.Open(t.Context(), Pin{Ref: ref, Digest: fakeregistry.Digest(img)}, "amd64")
			},
			func() (*Image, error) { return c.OpenLocal(t.Context(), ref, layout, "amd64") },
		} {
			got, err := open()
			if err == nil {
				_, err = readLayers(t, got)
			}
			wantError(t, err, ref, corrupt, "wrong sha256 digest")
		}
	}
}

// lyingLayer claims another layer's diff ID.
type lyingLayer struct{ ggcr.Layer }

func (lyingLayer) DiffID() (ggcr.Hash, error) {
	return fakeregistry.Gzip(fakeregistry.File("other", "")).DiffID()
}

func TestWrongDiffID(t *testing.T) {
	ref := fakeregistry.NewRegistry(t, nil).Add("app:1", fakeregistry.Image("linux/amd64", lyingLayer{fakeregistry.Gzip(fakeregistry.File("a", ""))}))
	layer := pull(t, newClient(t, fetch.Options{}), ref).Layers[0]
	// A tar reader stops before the end of the stream; this one reads nothing at all.
	wantError(t, layer.ReadTar(t.Context(), func(io.Reader) error { return nil }), ref, layer.Digest.String(), "config says "+layer.DiffID.String())
}
