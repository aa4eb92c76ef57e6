package azure

import (
	"cmp"
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/family"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/catalog"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Catalog implements publish.Catalog for one gallery. A family is an image definition.
type Catalog struct {
	Account
	// Gallery is required, except to promote an image whose ID names the gallery.
	Gallery string
	// UsedIn has the IDs of further subscriptions whose machines and scale sets may use the images.
	UsedIn []string
}

var _ publish.Catalog = Catalog{}

// List returns the versions that nodebake has published, each with the name DEFINITION/VERSION.
func (c Catalog) List(ctx context.Context, o publish.ListOptions) (*publish.Listing, error) {
	conn, err := c.open(o.Common, o.Family)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return catalog.List(ctx, client.CloudName, family.NewStore(conn, c.Gallery, c.UsedIn), o)
}

// Retire excludes old versions from latest and tags them as deprecated, or deletes them.
func (c Catalog) Retire(ctx context.Context, o publish.RetireOptions) (*publish.Retirement, error) {
	conn, err := c.open(o.Common, o.Family)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return catalog.Retire(ctx, conn.Job, client.CloudName, family.NewStore(conn, c.Gallery, c.UsedIn), o)
}

// Promote includes a version in latest, and then excludes the higher ones. It takes an ID,
// GALLERY/DEFINITION/VERSION in the resource group, or DEFINITION/VERSION in Gallery.
func (c Catalog) Promote(ctx context.Context, imageID string, o publish.Common) (*publish.Promotion, error) {
	id, err := c.locate(imageID)
	if err != nil {
		return nil, err
	}
	conn, err := c.open(o, "")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return family.Promote(ctx, gallery.Definition{Client: conn, Group: c.ResourceGroup, Gallery: c.Gallery, Name: id.Parent.Name}, id.Name)
}

// locate returns the ID of a version, and points the settings at its gallery.
func (c *Catalog) locate(image string) (*arm.ResourceID, error) {
	if !strings.HasPrefix(image, "/") {
		if err := c.completeInAnyRegion(); err != nil {
			return nil, err
		}
		if strings.Count(image, "/") == 1 {
			if err := galleryRule.Required("Gallery", "gallery", c.Gallery); err != nil {
				return nil, err
			}
			image = c.Gallery + "/" + image
		}
	}
	id, err := c.resolve("", "image", gallery.VersionKind, image)
	if err != nil {
		return nil, err
	}
	name := id.Parent.Parent.Name
	if !strings.EqualFold(cmp.Or(c.Gallery, name), name) {
		return nil, validate.Errorf("Gallery", "the image is in the gallery %s, and not in %s", name, c.Gallery)
	}
	c.Subscription, c.ResourceGroup, c.Gallery = id.SubscriptionID, id.ResourceGroupName, name
	return id, versionRule.Required("", "version", id.Name)
}

// open validates the settings, and makes no request.
func (c Catalog) open(common publish.Common, definition string) (*client.Client, error) {
	err := cmp.Or(
		validate.Common(common),
		c.completeInAnyRegion(),
		galleryRule.Required("Gallery", "gallery", c.Gallery),
		definitionRule.Optional("Family", "image definition", definition),
		subscriptionRule.Required("UsedIn", "subscription", c.UsedIn...),
	)
	if err != nil {
		return nil, err
	}
	return c.connect(job.New(common), c.Subscription)
}
