package azure

import (
	"cmp"
	"context"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Publish creates a gallery image version from an image file of any format. If it fails it removes
// what it has created, or returns a *publish.LeftoverError.
func Publish(ctx context.Context, imageFile string, o Options) (*publish.Result, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	j := job.New(o.Common)
	image, err := j.OpenImage(ctx, imageFile, 1<<20, o.Options)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	if image.Disk.Size > maxImageGiB<<30 {
		return nil, validate.Errorf("", "the disk has %d GiB, and Azure takes up to %d", image.Disk.Size>>30, maxImageGiB)
	}
	// A version is as large as its VHD. The padding is a hole, which is neither read nor sent.
	padded, err := image.Disk.Pad(image.RootSize.Bytes())
	if err != nil {
		return nil, err
	}
	result, err := publishImage(ctx, j, image, padded, o)
	return result, j.Finish(ctx, err)
}

// publishImage takes complete options, and the image's disk enlarged to its root size.
func publishImage(ctx context.Context, j *job.Job, image *job.Image, padded format.Disk, o Options) (*publish.Result, error) {
	name := cmp.Or(o.Name, strings.TrimRight(image.Name, "._-"))
	if err := definitionRule.Required("Name", "image definition", name); err != nil {
		return nil, err
	}
	c, err := connect(j, o.Account, o.Subscription)
	if err != nil {
		return nil, err
	}
	defer c.close()
	d := definition{client: c, group: o.ResourceGroup, gallery: o.Gallery, name: name}

	// The first request comes before the digest, so that wrong credentials fail at once.
	versions, err := d.listVersions(ctx)
	if ignoreNotFound(err) != nil {
		return nil, err
	}
	if image.Digest, err = c.Digest(ctx, image.Disk); err != nil {
		return nil, err
	}
	versionName := o.Version
	if versionName == "" {
		if versionName, err = chooseVersion(versions, image); err != nil {
			return nil, err
		}
	}
	softDelete, err := d.ensureGallery(ctx)
	if err != nil {
		return nil, err
	}
	acceptsDisks, err := d.ensureDefinition(ctx, image)
	if err != nil {
		return nil, err
	}
	stager, err := newStager(c, image, padded, o, acceptsDisks)
	if err != nil {
		return nil, err
	}
	stager.removeStale(ctx)
	want := versionSpec{
		definition: d, image: image, tags: c.ImageTags(image.Digest, o.Version),
		fixedName: o.Version != "", candidate: o.Candidate, softDelete: softDelete,
		replication: replication{regions: o.TargetRegions, replicas: int32(o.Replicas), zoneRedundant: o.ZoneRedundant},
	}
	v, err := want.ensure(ctx, versionName, stager)
	if err != nil {
		return nil, err
	}

	result := c.NewResult(cloudName, name, image)
	result.ID, result.Existed, result.Uploaded = v.id, v.existed, stager.uploaded
	result.Candidate = v.candidate
	result.RootSizeGiB = cmp.Or(v.sizeGiB, result.RootSizeGiB)
	for _, region := range v.regions {
		result.Regions = append(result.Regions, publish.Region{Name: region, ID: v.id})
	}
	return result, nil
}
