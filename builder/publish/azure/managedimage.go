package azure

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const (
	managedImageKind = "Microsoft.Compute/images"
	// managedImagePrefix starts the name of a staged managed image, and of its disk, by which a sweep finds both.
	managedImagePrefix = stagingPrefix + "image-"
)

// stageManagedImage uploads to a disk, and makes a managed image of that.
func (p *publisher) stageManagedImage(ctx context.Context, name string, vhd export.Disk) (*armcompute.GalleryArtifactVersionFullSource, error) {
	if p.architecture != armcompute.ArchitectureX64 {
		return nil, job.Usagef("an arm64 image for trusted launch must be staged in a page blob: give a storage account and a container")
	}
	if _, err := p.stageDisk(ctx, name, vhd); err != nil {
		return nil, err
	}
	err := p.task("create a managed image", func() error {
		_, err := p.managedImage(name).ensure(ctx)
		return err
	})
	return &armcompute.GalleryArtifactVersionFullSource{ID: new(p.id(managedImageKind, name))}, err
}

// managedImage is made from the disk of the same name.
func (p *publisher) managedImage(name string) *resource {
	r := &resource{client: p.client, what: "the managed image " + p.id(managedImageKind, name), staging: true}
	r.get = func(ctx context.Context) (*state, error) {
		got, err := p.managedImages.Get(ctx, p.ResourceGroup, name, nil)
		return &state{tags: got.Tags, provisioning: value(value(got.Properties).ProvisioningState)}, err
	}
	r.put = creation(r, func(ctx context.Context) (*runtime.Poller[armcompute.ImagesClientCreateOrUpdateResponse], error) {
		return p.managedImages.BeginCreateOrUpdate(ctx, p.ResourceGroup, name, armcompute.Image{
			Location: &p.Location,
			Tags:     p.tags(publish.DigestTag, p.digest),
			Properties: &armcompute.ImageProperties{
				HyperVGeneration: new(armcompute.HyperVGenerationTypesV2),
				StorageProfile: &armcompute.ImageStorageProfile{OSDisk: &armcompute.ImageOSDisk{
					OSType:      new(armcompute.OperatingSystemTypesLinux),
					OSState:     new(armcompute.OperatingSystemStateTypesGeneralized),
					ManagedDisk: &armcompute.SubResource{ID: new(p.id(diskKind, name))},
				}},
			},
		}, nil)
	})
	r.delete = deletion(r, func(ctx context.Context) (*runtime.Poller[armcompute.ImagesClientDeleteResponse], error) {
		return p.managedImages.BeginDelete(ctx, p.ResourceGroup, name, nil)
	})
	return r
}
