package azure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Launch starts a machine from a gallery image version: an ID, or GALLERY/DEFINITION/VERSION in the resource group.
// If the version is "latest" or is left out, Azure chooses the definition's latest.
// If it fails it removes what it has created, or returns a *publish.LeftoverError.
func Launch(ctx context.Context, imageID string, o LaunchOptions) (*publish.Machine, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	image, err := o.resolveImage(imageID)
	if err != nil {
		return nil, err
	}
	c, err := connect(job.New(o.Common), o.Account, image.SubscriptionID)
	if err != nil {
		return nil, err
	}
	defer c.close()
	machine, err := c.launch(ctx, image, o)
	return machine, c.Finish(ctx, err)
}

// resolveImage returns the ID of a version, which has the name latestVersion if the image is a definition.
func (a *Account) resolveImage(image string) (*arm.ResourceID, error) {
	if id, err := a.resolve("", "image", definitionKind, image); err == nil {
		image = id.String() + "/versions/" + latestVersion
	}
	return a.resolve("", "image", versionKind, image)
}

// findLatest returns the ID of the version that a definition should resolve to in the account's region.
func (c *client) findLatest(ctx context.Context, id *arm.ResourceID) (*arm.ResourceID, error) {
	f, err := definition{client: c, group: id.ResourceGroupName, gallery: id.Parent.Name, name: id.Name}.readFamily(ctx)
	if err != nil {
		return nil, err
	}
	latest := f.latest(c.Location)
	if latest == nil {
		return nil, fmt.Errorf("the image definition %s has no latest version in %s: promote one that is there", id, c.Location)
	}
	return arm.ParseResourceID(id.String() + "/versions/" + value(latest.Name))
}

func (c *client) launch(ctx context.Context, image *arm.ResourceID, o LaunchOptions) (_ *publish.Machine, err error) {
	// The request names the definition, so that the launch shows what Azure itself makes of "latest".
	reference := image
	if strings.EqualFold(image.Name, latestVersion) {
		reference = image.Parent
		if image, err = c.findLatest(ctx, reference); err != nil {
			return nil, err
		}
		c.Would("start from the latest version, which is %s", image.Name)
	}
	fingerprint := job.Fingerprint(strings.ToLower(image.String()), o.LaunchOptions) // IDs ignore case
	m := c.newMachine(o.Name, fingerprint)
	n := c.newNIC(o, m.id, fingerprint)
	existing, err := m.waitUntilSettled(ctx)
	if err != nil {
		return nil, err
	}
	if existing != nil {
		return m.describe(ctx, o, n, image.Name, existing)
	}

	o, secureBoot, err := c.applyImage(ctx, image, o)
	if err != nil {
		return nil, err
	}
	if o.Zone, err = c.ensureDataDisk(ctx, o, m.id); err != nil {
		return nil, err
	}
	if err := n.ensureOrReuse(ctx); err != nil {
		return nil, err
	}
	m.want = c.machineRequest(o, reference.String(), n.id, fingerprint)
	if secureBoot {
		m.want.Properties.SecurityProfile = trustedLaunch()
	}
	err = c.task("start the machine "+o.Name, func() error {
		existing, err = m.start(ctx, n)
		return err
	})
	if err != nil {
		return nil, err
	}
	if secureBoot {
		c.Would("start it with trusted launch and Secure Boot")
	}
	return m.describe(ctx, o, n, image.Name, existing)
}

// applyImage checks that the image can boot here, and returns the options with the defaults that depend on it.
// secureBoot says that the image has custom keys.
func (c *client) applyImage(ctx context.Context, image *arm.ResourceID, o LaunchOptions) (_ LaunchOptions, secureBoot bool, _ error) {
	group, gallery, name := image.ResourceGroupName, image.Parent.Parent.Name, image.Parent.Name
	version, err := c.getWithKeys(ctx, "read the image", group, gallery, name, image.Name)
	if err != nil {
		return o, false, err
	}
	if regions := regionsOf(version); !slices.Contains(regions, c.Location) {
		return o, false, fmt.Errorf("the image is in %s, and not in %s: publish it again with that target region",
			strings.Join(regions, ", "), c.Location)
	}
	size := sizeGiB(version)
	o.BootDiskGiB = cmp.Or(o.BootDiskGiB, max(size, publish.DefaultBootDiskGiB))
	if o.BootDiskGiB < size {
		return o, false, validate.Errorf("BootDiskGiB", "a boot disk of %d GiB cannot hold the image, which has %d", o.BootDiskGiB, size)
	}
	secureBoot = len(customKeys(value(version.Properties).SecurityProfile)) > 0
	if o.MachineType != "" {
		return o, secureBoot, nil
	}
	definition, err := fetch(ctx, c, "read the image's definition", func() (armcompute.GalleryImagesClientGetResponse, error) {
		return c.definitions.Get(ctx, group, gallery, name, nil)
	})
	o.MachineType = defaultMachineType(value(value(definition.Properties).Architecture), secureBoot)
	return o, secureBoot, err
}

func defaultMachineType(architecture armcompute.Architecture, secureBoot bool) string {
	switch {
	case architecture != armcompute.ArchitectureArm64:
		return "Standard_D2s_v5"
	case secureBoot: // the v5 series for Arm has no trusted launch
		return "Standard_D2ps_v6"
	}
	return "Standard_D2ps_v5"
}
