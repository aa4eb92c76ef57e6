package check

import (
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

func TestAScriptCannotUndoALayerThatItDoesNotSee(t *testing.T) {
	seen := layertest.Stack(t, "base", layertest.Text("/etc/passwd", "root"), layertest.Text("/etc/motd", "hello"))
	all := append(slices.Clone(seen), layertest.Stack(t, "run[0]", layertest.Text("/etc/passwd", "root ops"))...)
	layertest.Must(t, WithinNeeds(layertest.Stack(t, "run[1]", layertest.Text("/etc/motd", "new"), layertest.Text("/new", ""))[0].Trees[0], seen, all))
	layertest.WantError(t, WithinNeeds(layertest.Stack(t, "run[1]", layertest.Text("/etc/passwd", "root dev"))[0].Trees[0], seen, all), "/etc/passwd")
	layertest.WantError(t, WithinNeeds(layertest.Stack(t, "run[1]", tree.Entry{Path: "/etc", Type: tree.Deleted})[0].Trees[0], seen, all), "/etc/passwd")
}
