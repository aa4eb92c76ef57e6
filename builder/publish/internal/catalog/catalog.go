// Package catalog lists and retires images by the same rules on every cloud.
package catalog

import (
	"cmp"
	"context"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
)

// Store is one cloud's images.
type Store interface {
	// Images returns, in any order, the images that nodebake has tagged: those of one family, or all if it is "".
	// With usage it fills in UsedBy and SharedWith, and fails if it cannot see all of either.
	Images(ctx context.Context, family string, usage bool) ([]publish.Image, error)
	// Deprecate and Delete get an image from the last call of Images. Both can be repeated, and whatever
	// an interrupted call leaves undone is still in Images, in a state that has Retire call it again.
	Deprecate(ctx context.Context, image publish.Image) error
	Delete(ctx context.Context, image publish.Image) error
}

// List implements publish.Catalog.
func List(ctx context.Context, cloud string, store Store, o publish.ListOptions) (*publish.Listing, error) {
	images, err := store.Images(ctx, o.Family, o.Usage)
	if err != nil {
		return nil, err
	}
	sorted := append([]publish.Image{}, images...)
	slices.SortFunc(sorted, func(a, b publish.Image) int {
		return cmp.Or(cmp.Compare(a.Family, b.Family), b.Created.Compare(a.Created), cmp.Compare(b.ID, a.ID))
	})
	return &publish.Listing{Cloud: cloud, Images: sorted}, nil
}
