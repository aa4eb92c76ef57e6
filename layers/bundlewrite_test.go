package layers

import (
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func TestBundleInputs(t *testing.T) {
	view := func(owner uint32, content string) *tree.View {
		file := tree.NewFile("/etc/note", 0o644, []byte(content))
		file.UID = owner
		return fakeregistry.Must(tree.Merge(tree.Layer{Tree: fakeregistry.Must(treeOf(file))}))
	}
	plain := func() *bundleContent {
		return &bundleContent{view: view(0, "first"), debs: []debFile{{sha256: "1"}}, repositories: []tree.Entry{tree.NewFile("/key", 0o644, []byte("1"))}}
	}
	want := plain().inputs()
	if plain().inputs() != want {
		t.Error("the same content has other inputs")
	}
	for what, change := range map[string]func(*bundleContent){
		"a script":         func(c *bundleContent) { c.index.Run = []string{"true"} },
		"a file's content": func(c *bundleContent) { c.view = view(0, "other") },
		"a file's owner":   func(c *bundleContent) { c.view = view(1, "first") },
		"a package":        func(c *bundleContent) { c.debs[0].sha256 = "2" },
		"a key":            func(c *bundleContent) { c.repositories[0] = tree.NewFile("/key", 0o644, []byte("2")) },
	} {
		c := plain()
		if change(c); c.inputs() == want {
			t.Errorf("a change of %s goes unnoticed", what)
		}
	}
}
