package layers

import (
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/layers/internal/sysprep"
)

func TestSysprepKeepsDeletionsAndCleanupEmptiesTheRest(t *testing.T) {
	changes := tree.NewBuilder()
	layertest.Must(t, changes.AddAll(tree.Entry{Path: "/var/tmp/stage/token", Type: tree.Deleted}, layertest.Text("/var/tmp/stage/junk", ""), layertest.Text("/etc/ssl/private/ssl-cert-snakeoil.key", "")))
	layertest.Must(t, sysprep.Changes(changes))
	s := append(layertest.Stack(t, "files[0]", layertest.Text("/var/tmp/stage/token", ""), layertest.Text("/tmp/staged", "")), &layer.Layer{Trees: []*tree.Tree{changes.Tree()}, Replaces: true})
	files := func() (paths []string) {
		view := layertest.View(t, s)
		view.Walk("/", func(e *tree.Entry) {
			if e.Type == tree.File {
				paths = append(paths, e.Path)
			}
		})
		return paths
	}
	if got := files(); !slices.Equal(got, []string{"/tmp/staged"}) {
		t.Errorf("the next script sees %v", got)
	}
	s, err := layer.InOrder(t.Context(), nil, s, cleanupLayer())
	if got := files(); err != nil || got != nil {
		t.Errorf("the image holds %v, %v", got, err)
	}
}
