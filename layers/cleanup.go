package layers

import (
	"context"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/check"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/sysprep"
)

// cleanupLayer empties the temporary directories, where a recipe stages files for its scripts.
// It comes after the last script, so it also rejects the generated keys that no script has removed.
func cleanupLayer() layer.Steps {
	return layer.One(layer.Cleanup, func(ctx context.Context, below layer.Stack) (*layer.Layer, error) {
		view, err := below.View()
		if err != nil {
			return nil, err
		}
		if err := check.NoGeneratedKeys(ctx, below, view); err != nil {
			return nil, err
		}
		var deletions []tree.Entry
		for _, dir := range sysprep.TempDirs {
			for _, e := range view.ReadDir(dir) {
				deletions = append(deletions, tree.Entry{Path: e.Path, Type: tree.Deleted})
			}
		}
		return (&layer.Layer{Replaces: true, Volatile: true}).With(deletions...)
	})
}
