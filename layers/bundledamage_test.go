package layers

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/apt"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/nodepath"
	"github.com/nodebake/nodebake/internal/oci/ocitest"
	"github.com/nodebake/nodebake/internal/tree"
)

func TestBundleRefusesADamagedPackage(t *testing.T) {
	blob := ocitest.Must(ocitest.Cache(t, t.TempDir()).Put(strings.NewReader("right")))
	c := &bundleContent{
		view: ocitest.Must(tree.Merge(tree.Layer{Tree: ocitest.Must(treeOf(tree.NewFile(nodepath.Agent, 0o755, nil)))})),
		debs: []debFile{{Deb: &apt.Deb{Path: blob.Path}, sha256: blob.SHA256}},
	}
	ocitest.Check(c.write(t.Context(), io.Discard, func(int64) {}))
	ocitest.Check(os.WriteFile(blob.Path, []byte("wrong"), 0o600))
	if err := c.write(t.Context(), io.Discard, func(int64) {}); !cache.IsDamage(err) {
		t.Errorf("got %v, want an error that a build knows as damage", err)
	}
}
