package azure

import (
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

// managedImage is the older kind of image. It shares its disk's pages, so that a disk that is removed too early is missed.
type managedImage struct {
	armcompute.ImageProperties
	blob string
}

func (c *Cloud) putManagedImage(call *call) (*resource, func(), *apiError) {
	i := &managedImage{}
	e, apiErr := decode(call, &i.ImageProperties)
	if apiErr != nil {
		return nil, nil, apiErr
	}
	boot := value(value(i.StorageProfile).OSDisk)
	id := value(value(boot.ManagedDisk).ID)
	if apiErr := c.link(call, e, id, diskKind, "read"); apiErr != nil {
		return nil, nil, apiErr
	}
	switch _, d := lookup[*disk](c, id); {
	case d.blob == "" || !d.is(armcompute.DiskStateUnattached):
		return nil, nil, invalid("The upload to the source '%s' has not ended.", id)
	case boot.OSState == nil || value(boot.OSType) != value(d.OSType) || string(value(i.HyperVGeneration)) != string(value(d.HyperVGeneration)):
		return nil, nil, invalid("The image needs an OS state, and the OS type and generation of the source '%s'.", id)
	case value(value(d.SupportedCapabilities).Architecture) == armcompute.ArchitectureArm64:
		return nil, nil, invalid("Managed images do not support Arm64.")
	default:
		i.blob = d.blob
	}
	return &resource{envelope: e, body: i}, nil, nil
}

// managedSource returns the blob of a managed image from which a version of the definition can be made.
func (c *Cloud) managedSource(call *call, e envelope, id string, d *definition) (string, *apiError) {
	if apiErr := c.link(call, e, id, managedImageKind, "read"); apiErr != nil {
		return "", apiErr
	}
	_, i := lookup[*managedImage](c, id)
	if boot := i.StorageProfile.OSDisk; string(*i.HyperVGeneration) != string(*d.HyperVGeneration) ||
		*boot.OSType != *d.OSType || *boot.OSState != *d.OSState {
		return "", invalid("The source '%s' has another generation, OS type or OS state than the gallery image.", id)
	}
	return i.blob, nil
}
