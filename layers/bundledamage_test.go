package layers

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
)

func TestBundleRefusesADamagedPackage(t *testing.T) {
	blob := fakeregistry.Must(fakeregistry.Cache(t, t.TempDir()).Put(strings.NewReader("right")))
	c := &bundleContent{
		view: fakeregistry.Must(tree.Merge(tree.Layer{Tree: fakeregistry.Must(treeOf(tree.NewFile(paths.Agent, 0o755, nil)))})),
		debs: []debFile{{Deb: &apt.Deb{Path: blob.Path}, sha256: blob.SHA256}},
	}
	fakeregistry.Check(c.write(t.Context(), io.Discard, func(int64) {}))
	fakeregistry.Check(os.WriteFile(blob.Path, []byte("wrong"), 0o600))
	if err := c.write(t.Context(), io.Discard, func(int64) {}); !cache.IsDamage(err) {
		t.Errorf("got %v, want an error that a build knows as damage", err)
	}
}
