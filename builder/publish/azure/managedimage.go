package azure

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	managedImageKind = "Microsoft.Compute/images"
	// managedImagePrefix starts the name of a staged managed image and of its disk, so that a stale disk leads to both.
	managedImagePrefix = stagingPrefix + "image-"
)

// stageManagedImage uploads to a disk, and creates a managed image from that.
func (s *stager) stageManagedImage(ctx context.Context, name string) (*storageProfile, error) {
	if s.image.Arch.Azure != string(armcompute.ArchitectureX64) {
		return nil, validate.Errorf("StorageAccount",
			"an %s image for trusted launch must be staged in a page blob: give a storage account and a container", s.image.Arch.Name)
	}
	if _, err := s.stageDisk(ctx, name); err != nil {
		return nil, err
	}
	err := s.task("create a managed image", func() error {
		_, err := s.managedImage(name).ensure(ctx)
		return err
	})
	return &storageProfile{Source: &armcompute.GalleryArtifactVersionFullSource{ID: new(s.id(managedImageKind, name))}}, err
}

// managedImage is created from the disk with the same name.
func (s *stager) managedImage(name string) *resource {
	want := armcompute.Image{
		Location: &s.Location,
		Tags:     s.createTags(s.ImageTags(s.image.Digest, "")),
		Properties: &armcompute.ImageProperties{
			HyperVGeneration: new(armcompute.HyperVGenerationTypesV2),
			StorageProfile: &armcompute.ImageStorageProfile{OSDisk: &armcompute.ImageOSDisk{
				OSType:      new(armcompute.OperatingSystemTypesLinux),
				OSState:     new(armcompute.OperatingSystemStateTypesGeneralized),
				ManagedDisk: &armcompute.SubResource{ID: new(s.id(diskKind, name))},
			}},
		},
	}
	return s.newManagedImage(name, want)
}

func (c *client) newManagedImage(name string, want armcompute.Image) *resource {
	return &resource{
		client: c, what: "the managed image " + c.id(managedImageKind, name), temporary: true,
		get: func(ctx context.Context) (*state, error) {
			got, err := c.managedImages.Get(ctx, c.ResourceGroup, name, nil)
			return &state{tags: got.Tags, provisioning: value(value(got.Properties).ProvisioningState)}, err
		},
		beginPut: func(ctx context.Context, _ bool) (operation, error) {
			return started(c.managedImages.BeginCreateOrUpdate(ctx, c.ResourceGroup, name, want, nil))
		},
		beginDelete: func(ctx context.Context) (operation, error) {
			return started(c.managedImages.BeginDelete(ctx, c.ResourceGroup, name, nil))
		},
	}
}
