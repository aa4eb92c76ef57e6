package gce

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Launch starts one machine. imageID is NAME or family/NAME, either of which may follow projects/P/global/images/.
// If it fails it removes what it has created, or returns a *publish.LeftoverError.
func Launch(ctx context.Context, imageID string, o LaunchOptions) (*publish.Machine, error) {
	if err := cmp.Or(imageRule.Required("", "image", imageID), o.validate()); err != nil {
		return nil, err
	}
	c, err := connect(ctx, job.New(o.Common), o.Account)
	if err != nil {
		return nil, err
	}
	machine, err := c.launch(ctx, imageID, o)
	return machine, c.Finish(ctx, err)
}

func (c *client) launch(ctx context.Context, imageID string, o LaunchOptions) (*publish.Machine, error) {
	image, link, err := c.launchableImage(ctx, imageID)
	if err != nil {
		return nil, err
	}
	o.BootDiskGiB = cmp.Or(o.BootDiskGiB, max(publish.DefaultBootDiskGiB, int(image.DiskSizeGb)))
	if int64(o.BootDiskGiB) < image.DiskSizeGb {
		return nil, validate.Errorf("BootDiskGiB",
			"a boot disk of %d GiB cannot hold the image %s, which has %d", o.BootDiskGiB, imageID, image.DiskSizeGb)
	}
	o.MachineType = o.machineTypeFor(image)
	m := &machine{
		client: c, o: o, imageLink: link, fingerprint: job.Fingerprint(link, o.LaunchOptions),
		secureBoot: onlyKey(image.ShieldedInstanceInitialState) != "",
	}
	id := m.zonal("instances", o.Name)
	r := &resource{client: c, kind: m, what: "the machine " + id, labels: job.WithTag(c.Tags, job.LaunchTag, m.fingerprint)}
	existed, err := r.ensure(ctx)
	if err != nil {
		return nil, err
	}
	return m.describe(id, existed), nil
}

// launchableImage resolves a valid imageID, and returns the image with its link.
func (c *client) launchableImage(ctx context.Context, imageID string) (*compute.Image, string, error) {
	project, isFamily, name := parseImageID(imageID)
	project = cmp.Or(project, c.project)
	image, err := fetch(ctx, c, "look up the image "+imageID, func(ctx context.Context) (*compute.Image, error) {
		if isFamily {
			return c.compute.Images.GetFromFamily(project, name).Context(ctx).Do()
		}
		return c.compute.Images.Get(project, name).Context(ctx).Do()
	})
	if err != nil {
		return nil, "", err
	}
	if image.Status != "READY" {
		return nil, "", fmt.Errorf("the image %s is not ready: its status is %q", imageID, image.Status)
	}
	return image, imageLink(project, image.Name), nil
}
