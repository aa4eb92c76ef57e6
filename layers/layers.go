// Package layers says what goes into an image. This file has the ordered list, and api.go what package builder calls.
// Every other file is one layer, with the files that it embeds in NAME.d, at their paths in the image.
//
// Programs should use package builder. This package's API may change in any release.
package layers

import (
	"context"

	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
)

// imageLayers builds the layers of an image, in the order of the merge.
func imageLayers(ctx context.Context, p plan.Plan, in Input, c clients, provisioner *provisioner) (layer.Stack, error) {
	stack, err := layer.Concurrently(ctx, in.Fetch.Progress,
		baseLayer(p, c.apt, c.installer, c.downloads, c.cache),
		// dpkg takes longest, and uses one core. These would delay its start, and have the other cores while it runs.
		layer.After(c.installer.Underway(),
			cniLayer(p, c.downloads),
			mounterLayer(p, c.installer, c.downloads),
			containerdLayer(p, c.downloads),
			agentLayer(in.Agent, p.Recipe.Base.Arch),
			kubernetesLayer(p, c.downloads),
			imagesLayer(p, in.Fetch),
		),
		usersLayer(p.Recipe),
		trustedCAsLayer(p.Recipe, c.chroots, c.cache, in.Fetch.Log),
		settingsLayers(p.Recipe),
		filesLayers(p.Recipe, c.files),
	)
	c.installer.Cleanup()
	if err != nil {
		return nil, err
	}
	// Report a conflict among these layers now, so that it is not attributed to the next layer that merges them.
	if _, err := stack.View(); err != nil {
		return nil, err
	}
	return layer.InOrder(ctx, in.Fetch.Progress, stack,
		runLayers(p.Recipe, c.chroots, c.remote, in.Fetch),
		provisioner.layer(c.chroots, in.Fetch),
		cloudInitStatusLayer(),
		unitsLayer(p, in.Fetch.Log),
		sealedLayer(p.Recipe),
		cleanupLayer(),
		manifestLayer(p, c.cache, c.sandboxes),
	)
}

// bundleLayers builds those of the same layers that do not depend on the base, in the same order.
func bundleLayers(ctx context.Context, p plan.Plan, in Input, c clients) (layer.Stack, error) {
	defer c.installer.Cleanup()
	return layer.Concurrently(ctx, in.Fetch.Progress,
		cniLayer(p, c.downloads),
		mounterLayer(p, c.installer, c.downloads),
		containerdLayer(p, c.downloads),
		agentLayer(in.Agent, p.Recipe.Base.Arch),
		kubernetesLayer(p, c.downloads),
		bundleLayer(),
		settingsLayers(p.Recipe),
		filesLayers(p.Recipe, c.files),
	)
}
