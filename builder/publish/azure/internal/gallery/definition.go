// Package gallery reads and updates image versions, and applies Azure's rule for which one is the latest.
package gallery

import (
	"context"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
)

const (
	DefinitionKind = "Microsoft.Compute/galleries/images"
	VersionKind    = DefinitionKind + "/versions"
	LatestVersion  = "latest"
)

// Definition names an image definition in a gallery. Only a launch has one outside the account's resource group, which it only reads.
type Definition struct {
	*client.Client
	Group, Gallery, Name string
}

func (d Definition) GalleryID() string            { return d.ID("Microsoft.Compute/galleries", d.Gallery) }
func (d Definition) DefinitionID() string         { return d.GalleryID() + "/images/" + d.Name }
func (d Definition) VersionID(name string) string { return d.DefinitionID() + "/versions/" + name }

func ListDefinitions(ctx context.Context, c *client.Client, gallery string) (definitions []*armcompute.GalleryImage, err error) {
	type page = armcompute.GalleryImagesClientListByGalleryResponse
	pages, err := client.List(ctx, c, "list the gallery's image definitions", func() *runtime.Pager[page] {
		return c.Definitions.NewListByGalleryPager(c.ResourceGroup, gallery, nil)
	})
	for _, page := range pages {
		definitions = append(definitions, page.Value...)
	}
	return definitions, err
}

// ListVersions returns the definition's versions, the highest first.
func (d Definition) ListVersions(ctx context.Context) (versions []*ImageVersion, err error) {
	type page = armcompute.GalleryImageVersionsClientListByGalleryImageResponse
	pages, err := client.List(ctx, d.Client, "list the versions of "+d.Name, func() *runtime.Pager[page] {
		return d.Versions.NewListByGalleryImagePager(d.Group, d.Gallery, d.Name, nil)
	})
	for _, page := range pages {
		versions = append(versions, page.Value...)
	}
	slices.SortFunc(versions, func(a, b *ImageVersion) int {
		return slices.Compare(ParseVersion(value(b.Name)), ParseVersion(value(a.Name)))
	})
	return versions, err
}
