package azure

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/machine"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// Launch starts a machine from a gallery image version: an ID, or GALLERY/DEFINITION/VERSION in the resource group.
// If the version is "latest" or is left out, Azure chooses the definition's latest.
// If it fails it removes what it has created, or returns a *publish.LeftoverError.
func Launch(ctx context.Context, imageID string, o LaunchOptions) (*publish.Machine, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	version, err := o.resolveImage(imageID)
	if err != nil {
		return nil, err
	}
	c, err := o.connect(job.New(o.Common), version.SubscriptionID)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	result, err := machine.Launch(ctx, c, version, machine.Spec{
		LaunchOptions: o.LaunchOptions, Subnet: o.Subnet, SecurityGroup: o.SecurityGroup, IPForwarding: o.IPForwarding,
		Identity: o.Identity, Zone: o.Zone, Admin: o.Admin, SSHKey: o.SSHKey,
	})
	return result, c.Finish(ctx, err)
}

// resolveImage returns the ID of a version, which has the name gallery.LatestVersion if the image is a definition.
func (a *Account) resolveImage(image string) (*arm.ResourceID, error) {
	if id, err := a.resolve("", "image", gallery.DefinitionKind, image); err == nil {
		image = id.String() + "/versions/" + gallery.LatestVersion
	}
	return a.resolve("", "image", gallery.VersionKind, image)
}
