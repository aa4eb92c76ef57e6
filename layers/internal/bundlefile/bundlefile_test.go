package bundlefile

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layer"
)

func TestKeyCoversTheContent(t *testing.T) {
	view := func(owner uint32, content string) *tree.View {
		file := tree.NewFile("/etc/note", 0o644, []byte(content))
		file.UID = owner
		return fakeregistry.Must(tree.Merge(tree.Layer{Tree: fakeregistry.Must(layer.TreeOf(file))}))
	}
	plain := func() *Content {
		return &Content{Files: view(0, "first"), Debs: []debian.LocalDeb{{Digest: "1"}}, Sources: []tree.Entry{tree.NewFile("/key", 0o644, []byte("1"))}}
	}
	want := plain().Key()
	if plain().Key() != want {
		t.Error("the same content has another key")
	}
	for what, change := range map[string]func(*Content){
		"a script":         func(c *Content) { c.Index.Run = []string{"true"} },
		"a file's content": func(c *Content) { c.Files = view(0, "other") },
		"a file's owner":   func(c *Content) { c.Files = view(1, "first") },
		"a package":        func(c *Content) { c.Debs[0].Digest = "2" },
		"a key":            func(c *Content) { c.Sources[0] = tree.NewFile("/key", 0o644, []byte("2")) },
	} {
		c := plain()
		change(c)
		if c.Key() == want {
			t.Errorf("a change of %s goes unnoticed", what)
		}
	}
}

func TestWriteRejectsACorruptPackage(t *testing.T) {
	blob := fakeregistry.Must(fakeregistry.Cache(t, t.TempDir()).Put(strings.NewReader("right")))
	c := &Content{
		Files: fakeregistry.Must(tree.Merge(tree.Layer{Tree: fakeregistry.Must(layer.TreeOf(tree.NewFile(paths.Agent, 0o755, nil)))})),
		Debs:  []debian.LocalDeb{{Deb: &apt.Deb{Path: blob.Path}, Digest: blob.SHA256}},
	}
	fakeregistry.Check(c.Write(t.Context(), io.Discard, func(int64) {}))
	fakeregistry.Check(os.WriteFile(blob.Path, []byte("wrong"), 0o600))
	if err := c.Write(t.Context(), io.Discard, func(int64) {}); !cache.IsCorrupt(err) {
		t.Errorf("got %v, want an error that a build recognizes as corruption", err)
	}
}
