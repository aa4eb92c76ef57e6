package remotecache

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

// onNewMachine gets a tree on a machine with an empty cache. It returns whether it had to build the tree, and its warnings.
func onNewMachine(t *testing.T, shared Config, kind, key string) (built bool, warnings string) {
	t.Helper()
	fill := func(b *tree.Builder) error {
		owned := tree.Entry{Path: "/sparse", Mode: 0o4750, UID: 70000, ModTime: &tree.Time{}, Xattrs: []tree.Xattr{{Name: "user.key", Value: []byte(key)}}}
		fakeregistry.Check(b.AddFile(owned, bytes.NewReader(append(make([]byte, 1<<20), key...))))
		fakeregistry.Check(b.AddAll(tree.NewFile("/a/empty", 0o644, nil), tree.NewFile("/a/held", 0o644, []byte(key)), tree.NewSymlink("/b", "a"),
			tree.Entry{Path: "/gone", Type: tree.Deleted}, tree.Entry{Path: "/null", Type: tree.CharDevice, Major: 1, Minor: 3, Opaque: true}))
		return b.Link("/a/link", "/sparse")
	}
	var log bytes.Buffer
	s := New(shared, fetch.Options{
		Cache: fakeregistry.Cache(t, t.TempDir()), MirrorOnly: true, Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	got, hit, err := s.Tree(t.Context(), kind, key, func(b *tree.Builder) error {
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
	both := Config{From: []string{repository}, To: repository, Layers: []string{"base"}}
	expect := func(what string, shared Config, kind, key string, wantBuilt bool, wantWarning string) {
		t.Helper()
		if built, warnings := onNewMachine(t, shared, kind, key); built != wantBuilt || !strings.Contains(warnings, wantWarning) || wantWarning == "" && warnings != "" {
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
	expect("a dead registry first", Config{From: []string{dead, repository}}, "base", "one", false, "cannot take base")
	expect("a dead registry to send to", Config{To: dead, Layers: both.Layers}, "base", "one", true, "cannot send base")

	link := func(key string) string {
		return filepath.Join(storage, "docker/registry/v2/repositories/team/cache/_manifests/tags/base-"+tree.Name(key), "current/link")
	}
	fakeregistry.Check(os.WriteFile(link("one"), fakeregistry.Must(os.ReadFile(link("two"))), 0o644))
	expect("a tag that was moved", both, "base", "one", true, "leads to something else")
	expect("after that was repaired", both, "base", "one", false, "")

	for _, blob := range fakeregistry.Must(filepath.Glob(filepath.Join(storage, "docker/registry/v2/blobs/*/*/*/data"))) {
		if data := fakeregistry.Must(os.ReadFile(blob)); data[0] != '{' {
			data[len(data)/2]++
			fakeregistry.Check(os.WriteFile(blob, data, 0o644))
		}
	}
	expect("a corrupt blob", both, "base", "one", true, "wrong digest")
	expect("after that was repaired", both, "base", "one", false, "")
}

func TestCorruptTreeIsNotSent(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	host, _ := fakeregistry.Distribution(t)
	machine := func(shared Config) *Cache {
		return New(shared, fetch.Options{Cache: fakeregistry.Cache(t, t.TempDir()), Log: slog.New(slog.DiscardHandler)})
	}
	fill := func(b *tree.Builder) error { return b.AddFile(tree.Entry{Path: "/f"}, strings.NewReader("right")) }
	sender := machine(Config{To: host + "/cache", Layers: []string{"base"}})
	cached, _, err := tree.Cached(t.Context(), sender.local, "key", fill)
	fakeregistry.Check(err)
	data := cached.Entries[1].Data.File
	fakeregistry.Check(os.WriteFile(data, bytes.Replace(fakeregistry.Must(os.ReadFile(data)), []byte("right"), []byte("wrong"), 1), 0o600))
	fakeregistry.Check(sender.local.Attempt(func() error {
		_, _, err := sender.Tree(t.Context(), "base", "key", fill)
		return err
	}))
	got, hit, err := machine(Config{From: []string{sender.config.To}}).Tree(t.Context(), "base", "key", fill)
	if err != nil || !hit || string(fakeregistry.Must(got.Entries[1].ReadAll())) != "right" {
		t.Errorf("another machine cannot take the tree from the registry: hit is %t (%v)", hit, err)
	}
}

func TestLayerWithASecretIsNotShared(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	host, _ := fakeregistry.Distribution(t)
	der, armored := layertest.PrivateKey(t)
	packaged := layertest.Text("/var/lib/dpkg/info/p.md5sums", fmt.Sprintf("%x  usr/share/p/test.pem\n", md5.Sum([]byte(armored))))
	for name, c := range map[string]struct {
		file   tree.Entry
		shared bool
	}{
		"PEM":      {layertest.Text("/etc/app/key", armored), false},
		"DER":      {layertest.Text("/var/lib/app/key", der), false},
		"password": {layertest.Text("/etc/shadow", "ops:$y$j9T$0123456789abcdef:1::\n"), false},
		"packaged": {layertest.Text("/usr/share/p/test.pem", armored), true},
	} {
		var log bytes.Buffer
		var hit bool
		for range 2 { // machines
			s := New(
				Config{From: []string{host + "/cache"}, To: host + "/cache", Layers: []string{"run"}},
				fetch.Options{Cache: fakeregistry.Cache(t, t.TempDir()), Log: slog.New(slog.NewTextHandler(&log, nil))},
			)
			var err error
			_, hit, err = s.Tree(t.Context(), "run", name, func(b *tree.Builder) error { return b.AddAll(c.file, packaged) })
			layertest.Must(t, err)
		}
		if hit != c.shared || strings.Contains(log.String(), c.file.Path+" holds") == c.shared {
			t.Errorf("%s: shared is %t, with the log %s", name, hit, &log)
		}
	}
}
