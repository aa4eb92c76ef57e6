// Package family lists, promotes and retires the image versions in a gallery, and finds what uses them.
package family

import (
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/catalog"
)

// NewStore returns a gallery in the client's resource group. usedIn has further subscriptions to search for its users.
func NewStore(c *client.Client, galleryName string, usedIn []string) catalog.Store {
	return &store{Client: c, gallery: galleryName, usedIn: usedIn}
}

type store struct {
	*client.Client
	gallery string
	usedIn  []string
}

func (s *store) definition(name string) gallery.Definition {
	return gallery.Definition{Client: s.Client, Group: s.ResourceGroup, Gallery: s.gallery, Name: name}
}

func (s *store) Images(ctx context.Context, only string, withUsage bool) (images []publish.Image, err error) {
	definitions, err := gallery.ListDefinitions(ctx, s.Client, s.gallery)
	if err != nil {
		return nil, err
	}
	uses := references{}
	for _, found := range definitions {
		d := s.definition(value(found.Name))
		wanted := only == "" || strings.EqualFold(only, d.Name)
		// A version may be the source of one in another definition.
		if !wanted && !withUsage {
			continue
		}
		f, err := d.ReadFamily(ctx)
		if err != nil {
			return nil, err
		}
		for _, v := range f {
			uses.addVersion(d, v)
			if wanted && gallery.IsOurs(v) {
				images = append(images, describe(d, v, f.StateOf(v), value(value(found.Properties).Architecture)))
			}
		}
	}
	if withUsage {
		err = s.addUsage(ctx, images, uses)
	}
	return images, err
}

func describe(d gallery.Definition, v *gallery.ImageVersion, state publish.State, architecture armcompute.Architecture) publish.Image {
	name := value(v.Name)
	image := publish.Image{
		ID: d.VersionID(name), Name: d.Name + "/" + name, Family: d.Name, Version: name, Arch: "amd64",
		Digest: client.Tag(v.Tags, publish.DigestTag), Created: value(gallery.Publishing(v).PublishedDate), State: state,
	}
	if strings.EqualFold(string(architecture), string(armcompute.ArchitectureArm64)) {
		image.Arch = "arm64"
	}
	for _, region := range gallery.RegionsOf(v) {
		image.Regions = append(image.Regions, publish.Region{Name: region, ID: image.ID})
	}
	return image
}
