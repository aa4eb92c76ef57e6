package download

import (
	"context"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/parallel"
	"github.com/nodebake/nodebake/layers/internal/plan"
)

// OpenImages reads the manifest and config of each container image in a plan, and none of their layers.
func OpenImages(ctx context.Context, p plan.Plan, o fetch.Options) ([]imagestore.Image, error) {
	images, err := p.Images()
	if err != nil {
		return nil, err
	}
	client, arch := oci.New(o), p.Recipe.Base.Arch
	open := func(image plan.Image) (*oci.Image, error) {
		if image.From == "" {
			pin, _ := image.Pin(p.Lock, arch)
			return client.Open(ctx, oci.Pin{Ref: image.Ref, Digest: pin.Digest}, arch)
		}
		from := plan.HostPath(p.Recipe, image.From)
		if err := hostfiles.SearchKey(ctx, o.Cache, from); err != nil {
			return nil, err
		}
		return client.OpenLocal(ctx, image.Ref, from, arch)
	}
	return parallel.Map(ctx, images, func(image plan.Image) (imagestore.Image, error) {
		opened, err := open(image)
		if err != nil {
			return imagestore.Image{}, p.Recipe.Errorf(image.Field, "%w", err)
		}
		return imagestore.Image{Image: opened, Pinned: image.IsPinned(), KeepLayers: image.KeepLayers}, nil
	})
}
