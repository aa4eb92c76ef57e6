package family

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
)

// readSharing returns every ID by which machines can name the gallery, and whom it is shared with.
func (s *store) readSharing(ctx context.Context) (ids, sharedWith []string, err error) {
	gallery, err := s.readGallery(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	// Machines keep these names after the sharing has ended.
	sharing := value(gallery.SharingProfile)
	ids = []string{s.definition("").GalleryID(), "/SharedGalleries/" + value(value(gallery.Identifier).UniqueName)}
	for _, name := range value(sharing.CommunityGalleryInfo).PublicNames {
		ids = append(ids, "/CommunityGalleries/"+value(name))
	}
	switch value(sharing.Permissions) {
	case "", armcompute.GallerySharingPermissionTypesPrivate:
		return ids, nil, nil
	case armcompute.GallerySharingPermissionTypesCommunity:
		return ids, []string{"the community"}, nil
	}
	gallery, err = s.readGallery(ctx, &armcompute.GalleriesClientGetOptions{Expand: new(armcompute.GalleryExpandParamsSharingProfileGroups)})
	for _, group := range value(gallery.SharingProfile).Groups {
		kind := "the subscription "
		if value(group.Type) == armcompute.SharingProfileGroupTypesAADTenants {
			kind = "the tenant "
		}
		for _, id := range group.IDs {
			sharedWith = append(sharedWith, kind+value(id))
		}
	}
	if sharedWith == nil {
		sharedWith = []string{"the gallery's sharing groups"}
	}
	return ids, sharedWith, err
}

func (s *store) readGallery(ctx context.Context, o *armcompute.GalleriesClientGetOptions) (armcompute.GalleryProperties, error) {
	return client.Fetch(ctx, s.Client, "read the gallery "+s.gallery, func() (armcompute.GalleryProperties, error) {
		got, err := s.Galleries.Get(ctx, s.ResourceGroup, s.gallery, o)
		return value(got.Properties), err
	})
}
