package layers

import (
	"context"
	"fmt"
	"runtime"

	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
)

// imagesLayer is containerd's store, with every container image already unpacked.
func imagesLayer(p plan.Plan, o fetch.Options) layer.Steps {
	return layer.One(layer.Images, func(ctx context.Context, _ layer.Stack) (*layer.Layer, error) {
		images, err := download.OpenImages(ctx, p, o)
		if err != nil {
			return nil, err
		}
		options := imagestore.Options{Workers: max(4, runtime.GOMAXPROCS(0)), Progress: o.Progress}
		parts, baked, err := imagestore.Build(ctx, o.Cache, images, options)
		if err != nil {
			return nil, fmt.Errorf("images: %w", err)
		}
		l := &layer.Layer{Images: baked}
		for _, part := range parts {
			l.AddTree(part.Tree, part.Cached)
		}
		return l, nil
	})
}
