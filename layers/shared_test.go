package layers

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
)

// sharer is a machine with an empty cache. It returns whether it had to build the tree, and its warnings.
func sharer(t *testing.T, shared bake.Shared, kind, key string) (built bool, warnings string) {
	t.Helper()
	fill := func(b *tree.Builder) error {
		owned := tree.Entry{Path: "/sparse", Mode: 0o4750, UID: 70000, ModTime: &tree.Time{}, Xattrs: []tree.Xattr{{Name: "user.key", Value: []byte(key)}}}
		fakeregistry.Check(b.AddFile(owned, bytes.NewReader(append(make([]byte, 1<<20), key...))))
		fakeregistry.Check(b.AddAll(tree.NewFile("/a/empty", 0o644, nil), tree.NewFile("/a/held", 0o644, []byte(key)), tree.NewSymlink("/b", "a"),
			tree.Entry{Path: "/gone", Type: tree.Deleted}, tree.Entry{Path: "/null", Type: tree.CharDevice, Major: 1, Minor: 3, Opaque: true}))
		return b.Link("/a/link", "/sparse")
	}
	var log bytes.Buffer
	s := newSharedCache(bake.Input{Shared: shared, Fetch: fetch.Options{
		Cache: fakeregistry.Cache(t, t.TempDir()), MirrorOnly: true, Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}})
	got, hit, err := s.tree(t.Context(), kind, key, func(b *tree.Builder) error {
		built = true
		return fill(b)
	})
	want := tree.NewBuilder()
	fakeregistry.Check(fill(want))
	if err != nil || hit == built || tree.Digest(got) != tree.Digest(want.Tree()) {
		t.Fatalf("got %+v, %v, with hit %t and built %t", got, err, hit, built)
	}
	for _, e := range got.Entries {
		if e.Type == tree.File && !bytes.Equal(fakeregistry.Must(e.ReadAll()), fakeregistry.Must(want.Find(e.Path).ReadAll())) {
			t.Errorf("%s has other content", e.Path)
		}
	}
	return built, log.String()
}

func TestSharedCache(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	host, storage := fakeregistry.Distribution(t)
	repository, dead := host+"/team/cache", "127.0.0.1:1/cache"
	both := bake.Shared{From: []string{repository}, To: repository, Layers: []string{"base"}}
	expect := func(what string, shared bake.Shared, kind, key string, wantBuilt bool, wantWarning string) {
		t.Helper()
		if built, warnings := sharer(t, shared, kind, key); built != wantBuilt || !strings.Contains(warnings, wantWarning) || wantWarning == "" && warnings != "" {
			t.Errorf("%s: built is %t, with the warnings %q", what, built, warnings)
		}
	}
	expect("the first machine", both, "base", "one", true, "")
	expect("the second machine", both, "base", "one", false, "")
	expect("other inputs", both, "base", "two", true, "")
	for range 2 {
		expect("a script's result", both, "run", "one", true, "")
		expect("the recipe's own packages", both, "debs", "one", true, "own .deb files")
	}
	expect("a dead registry first", bake.Shared{From: []string{dead, repository}}, "base", "one", false, "cannot take base")
	expect("a dead registry to send to", bake.Shared{To: dead, Layers: both.Layers}, "base", "one", true, "cannot send base")

	link := func(key string) string {
		return filepath.Join(storage, "docker/registry/v2/repositories/team/cache/_manifests/tags/base-"+tree.Name(key), "current/link")
	}
	fakeregistry.Check(os.WriteFile(link("one"), fakeregistry.Must(os.ReadFile(link("two"))), 0o644))
	expect("a tag that was moved", both, "base", "one", true, "leads to something else")
	expect("after that was mended", both, "base", "one", false, "")

	for _, blob := range fakeregistry.Must(filepath.Glob(filepath.Join(storage, "docker/registry/v2/blobs/*/*/*/data"))) {
		if data := fakeregistry.Must(os.ReadFile(blob)); data[0] != '{' {
			data[len(data)/2]++
			fakeregistry.Check(os.WriteFile(blob, data, 0o644))
		}
	}
	expect("a damaged blob", both, "base", "one", true, "wrong digest")
	expect("after that was mended", both, "base", "one", false, "")
}

func TestDamagedTreeIsNotSent(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	host, _ := fakeregistry.Distribution(t)
	machine := func(shared bake.Shared) *sharedCache {
		return newSharedCache(bake.Input{Shared: shared, Fetch: fetch.Options{Cache: fakeregistry.Cache(t, t.TempDir()), Log: slog.New(slog.DiscardHandler)}})
	}
	fill := func(b *tree.Builder) error { return b.AddFile(tree.Entry{Path: "/f"}, strings.NewReader("right")) }
	sender := machine(bake.Shared{To: host + "/cache", Layers: []string{"base"}})
	cached, _, err := tree.Cached(t.Context(), sender.Cache, "key", fill)
	fakeregistry.Check(err)
	data := cached.Entries[1].Data.File
	fakeregistry.Check(os.WriteFile(data, bytes.Replace(fakeregistry.Must(os.ReadFile(data)), []byte("right"), []byte("wrong"), 1), 0o600))
	fakeregistry.Check(sender.Cache.Attempt(func() error {
		_, _, err := sender.tree(t.Context(), "base", "key", fill)
		return err
	}))
	got, hit, err := machine(bake.Shared{From: []string{sender.To}}).tree(t.Context(), "base", "key", fill)
	if err != nil || !hit || string(fakeregistry.Must(got.Entries[1].ReadAll())) != "right" {
		t.Errorf("another machine cannot take the tree from the registry: hit is %t (%v)", hit, err)
	}
}
