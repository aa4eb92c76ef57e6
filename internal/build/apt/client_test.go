package apt

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/cache"
	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

func testRepository(t *testing.T) fakeapt.Repository {
	return fakeapt.NewRepository(t,
		fakeapt.Package{Name: "core", Version: "1", Fields: "Essential: yes"},
		fakeapt.Package{Name: "app", Version: "1.0", Fields: "Depends: lib++, generator | stand-in\nRecommends: extra"},
		fakeapt.Package{Name: "app", Version: "1:2.0+b1~rc", Fields: "Depends: lib++, generator | stand-in"},
		fakeapt.Package{Name: "lib++", Version: "3"},
		fakeapt.Package{Name: "generator", Version: "1"},
		fakeapt.Package{Name: "extra", Version: "1"},
		fakeapt.Package{Name: "broken", Version: "1", Fields: "Depends: absent"},
	)
}

// testClient has the repository in the place of Debian's, and a cache whose path has a space.
func testClient(t *testing.T, r fakeapt.Repository, o fetch.Options) *Client {
	t.Helper()
	var err error
	if o.Cache, err = cache.Open(filepath.Join(t.TempDir(), "the cache")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = o.Cache.Close() })
	o.MirrorOnly = true // nothing here may ask the real snapshot archive
	c := New(DefaultConfig("amd64"), o)
	c.sources = []Source{{Name: "debian", URL: r.URL, Suites: []string{"/"}, Key: r.Key}}
	return c
}

func resolve(t *testing.T, c *Client, req Request) []manifests.LockedPackage {
	t.Helper()
	packages, err := c.Resolve(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return packages
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func wantHint(t *testing.T, err error, option usage.Option, values ...string) {
	t.Helper()
	if got, gotValues := usage.OptionOf(err); got != option || !slices.Equal(gotValues, values) {
		t.Errorf("%v refers to %s %v, want %s %v", err, got, gotValues, option, values)
	}
}

func TestResolve(t *testing.T) {
	c := testClient(t, testRepository(t), fetch.Options{})
	local, err := OpenDeb(fakeapt.Package{Name: "own", Version: "1", Fields: "Depends: extra"}.Build(t, t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	standIn := []Control{{Package: "p", Status: "install ok installed", Architecture: "all", Version: "1", Provides: "stand-in"}}
	for name, test := range map[string]struct {
		req  Request
		want string
	}{
		"newest":     {Request{Packages: []string{"app"}}, "app=1:2.0+b1~rc core=1 generator=1 lib++=3"},
		"pinned":     {Request{Packages: []string{"app=1.0"}, Installed: standIn}, "app=1.0 core=1 lib++=3"},
		"local file": {Request{Debs: []*Deb{local}}, "core=1 extra=1"},
	} {
		var got []string
		packages := resolve(t, c, test.req)
		for _, p := range packages {
			got = append(got, p.Name+"="+p.Version)
			if p.Repository != "debian" || strings.Contains(p.Path, "/") {
				t.Errorf("%s: %s is at %q in %q, want a path relative to the repository", name, p.Name, p.Path, p.Repository)
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
		paths, err := c.Download(t.Context(), packages)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for i, path := range paths {
			if d, err := OpenDeb(path); err != nil || d.Version != packages[i].Version {
				t.Errorf("%s: downloaded %+v, %v for %+v", name, d, err, packages[i])
			}
		}
	}
}

func TestResolveFailures(t *testing.T) {
	r := testRepository(t)
	c := testClient(t, r, fetch.Options{})
	_, err := c.Resolve(t.Context(), Request{Packages: []string{"app=9", "nope", "ex.ra"}})
	wantError(t, err, "app has no version 9 (it has 1:2.0+b1~rc, 1.0)", "has the package nope", "has the package ex.ra")
	if _, ok := errors.AsType[*UnknownError](err); !ok {
		t.Errorf("got %T, want an UnknownError", err)
	}
	_, err = c.Resolve(t.Context(), Request{Packages: []string{"broken"}})
	wantError(t, err, "broken", "absent")

	r.Key = fakeapt.NewRepository(t).Key
	_, err = testClient(t, r, fetch.Options{}).Resolve(t.Context(), Request{})
	wantError(t, err, "not signed")

	_, err = testClient(t, r, fetch.Options{Offline: true}).Resolve(t.Context(), Request{})
	wantHint(t, err, usage.Offline)
}

func TestDownloadOfAPackageThatLeftItsRepository(t *testing.T) {
	r := testRepository(t)
	packages := resolve(t, testClient(t, r, fetch.Options{}), Request{Packages: []string{"extra"}})
	gone := packages[slices.IndexFunc(packages, func(p manifests.LockedPackage) bool { return p.Name == "extra" })]
	deb, err := os.ReadFile(filepath.Join(r.Dir, gone.Path))
	if err != nil {
		t.Fatal(err)
	}
	download := func(files map[string]string) error {
		mirror := t.TempDir()
		for name, content := range files {
			name = filepath.Join(mirror, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
		_, err := testClient(t, r, fetch.Options{Mirror: mirror}).Download(t.Context(), packages)
		return err
	}

	if err := os.WriteFile(filepath.Join(r.Dir, gone.Path), append(deb[:len(deb)-1:len(deb)-1], '!'), 0o644); err != nil {
		t.Fatal(err)
	}
	wantError(t, download(nil), "package extra 1", "Hash Sum mismatch")

	if err := os.Remove(filepath.Join(r.Dir, gone.Path)); err != nil {
		t.Fatal(err)
	}
	err = download(map[string]string{"debs/" + gone.Path: "not it"})
	wantError(t, err, "package extra 1", "404")
	wantHint(t, err, usage.Update, "extra")
	if err := download(map[string]string{"debs/" + gone.Path: string(deb)}); err != nil {
		t.Errorf("from the mirror: %v", err)
	}
	if err := download(map[string]string{
		"files/snapshot.debian.org/mr/binary/extra/1/binfiles": `{"result": [{"architecture": "s390x", "hash": "aa"}, {"architecture": "all", "hash": "bb"}]}`,
		"files/snapshot.debian.org/file/bb":                    string(deb),
	}); err != nil {
		t.Errorf("from the snapshot archive: %v", err)
	}
}
