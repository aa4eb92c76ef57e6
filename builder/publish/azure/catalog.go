package azure

import (
	"cmp"
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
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
	s, err := c.open(o.Common, o.Family)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return catalog.List(ctx, cloudName, s, o)
}

// Retire excludes old versions from latest and tags them as deprecated, or deletes them.
func (c Catalog) Retire(ctx context.Context, o publish.RetireOptions) (*publish.Retirement, error) {
	s, err := c.open(o.Common, o.Family)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return catalog.Retire(ctx, s.Job, cloudName, s, o)
}

// open validates the settings, and makes no request.
func (c Catalog) open(common publish.Common, family string) (*store, error) {
	err := cmp.Or(
		validate.Common(common),
		c.completeInAnyRegion(),
		galleryRule.Required("Gallery", "gallery", c.Gallery),
		definitionRule.Optional("Family", "image definition", family),
		subscriptionRule.Required("UsedIn", "subscription", c.UsedIn...),
	)
	if err != nil {
		return nil, err
	}
	client, err := connect(job.New(common), c.Account, c.Subscription)
	return &store{client: client, gallery: c.Gallery, usedIn: c.UsedIn}, err
}

// store implements catalog.Store.
type store struct {
	*client
	gallery string
	usedIn  []string
}

func (s *store) definition(name string) definition {
	return definition{client: s.client, group: s.ResourceGroup, gallery: s.gallery, name: name}
}

func (s *store) Images(ctx context.Context, only string, withUsage bool) (images []publish.Image, err error) {
	definitions, err := s.listDefinitions(ctx, s.gallery)
	if err != nil {
		return nil, err
	}
	uses := references{}
	for _, found := range definitions {
		d := s.definition(value(found.Name))
		wanted := only == "" || strings.EqualFold(only, d.name)
		// A version may be the source of one in another definition.
		if !wanted && !withUsage {
			continue
		}
		f, err := d.readFamily(ctx)
		if err != nil {
			return nil, err
		}
		for _, v := range f {
			uses.addVersion(d, v)
			if wanted && isOurs(v) {
				images = append(images, d.describe(v, f.stateOf(v), value(value(found.Properties).Architecture)))
			}
		}
	}
	if withUsage {
		err = s.addUsage(ctx, images, uses)
	}
	return images, err
}

func (d definition) describe(v *imageVersion, state publish.State, architecture armcompute.Architecture) publish.Image {
	name := value(v.Name)
	image := publish.Image{
		ID: d.versionID(name), Name: d.name + "/" + name, Family: d.name, Version: name, Arch: "amd64",
		Digest: tag(v.Tags, publish.DigestTag), Created: value(publishing(v).PublishedDate), State: state,
	}
	if strings.EqualFold(string(architecture), string(armcompute.ArchitectureArm64)) {
		image.Arch = "arm64"
	}
	for _, region := range regionsOf(v) {
		image.Regions = append(image.Regions, publish.Region{Name: region, ID: image.ID})
	}
	return image
}
