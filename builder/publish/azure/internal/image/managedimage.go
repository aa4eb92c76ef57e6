package image

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	managedImageKind = "Microsoft.Compute/images"
	// managedImagePrefix starts the name of a staged managed image and of its disk, so that a stale disk leads to both.
	managedImagePrefix = stagingPrefix + "image-"
)

// stageManagedImage uploads to a disk, and creates a managed image from that.
func (s *stager) stageManagedImage(ctx context.Context, name string) (*gallery.StorageProfile, error) {
	if s.image.Arch.Azure != string(armcompute.ArchitectureX64) {
		return nil, validate.Errorf("StorageAccount",
			"an %s image for trusted launch must be staged in a page blob: give a storage account and a container", s.image.Arch.Name)
	}
	if _, err := s.stageDisk(ctx, name); err != nil {
		return nil, err
	}
	err := s.Step("create a managed image", func() error {
		_, err := s.managedImage(name).Ensure(ctx)
		return err
	})
	return &gallery.StorageProfile{Source: &armcompute.GalleryArtifactVersionFullSource{ID: new(s.ID(managedImageKind, name))}}, err
}

// managedImage is created from the disk with the same name.
func (s *stager) managedImage(name string) *client.Resource {
	want := armcompute.Image{
		Location: &s.Location,
		Tags:     s.CreateTags(s.ImageTags(s.image.Digest, "")),
		Properties: &armcompute.ImageProperties{
			HyperVGeneration: new(armcompute.HyperVGenerationTypesV2),
			StorageProfile: &armcompute.ImageStorageProfile{OSDisk: &armcompute.ImageOSDisk{
				OSType:      new(armcompute.OperatingSystemTypesLinux),
				OSState:     new(armcompute.OperatingSystemStateTypesGeneralized),
				ManagedDisk: &armcompute.SubResource{ID: new(s.ID(client.DiskKind, name))},
			}},
		},
	}
	return newManagedImage(s.Client, name, want)
}

func newManagedImage(c *client.Client, name string, want armcompute.Image) *client.Resource {
	return &client.Resource{
		Client: c, What: "the managed image " + c.ID(managedImageKind, name), Temporary: true,
		Get: func(ctx context.Context) (*client.State, error) {
			got, err := c.ManagedImages.Get(ctx, c.ResourceGroup, name, nil)
			return &client.State{Tags: got.Tags, Provisioning: value(value(got.Properties).ProvisioningState)}, err
		},
		BeginPut: func(ctx context.Context, _ bool) (client.Operation, error) {
			return client.Started(c.ManagedImages.BeginCreateOrUpdate(ctx, c.ResourceGroup, name, want, nil))
		},
		BeginDelete: func(ctx context.Context) (client.Operation, error) {
			return client.Started(c.ManagedImages.BeginDelete(ctx, c.ResourceGroup, name, nil))
		},
	}
}
