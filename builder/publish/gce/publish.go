package gce

import (
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/image"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Publish creates a Compute Engine image from an image file of any format. The result's ID is
// projects/P/global/images/NAME. If it fails it removes what it has created, or returns a *publish.LeftoverError.
func Publish(ctx context.Context, imageFile string, o Options) (*publish.Result, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	c, err := o.connect(ctx, o.Common)
	if err != nil {
		return nil, err
	}
	source, err := c.OpenImage(ctx, imageFile, 1<<30, o.Options)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	if gib := source.Disk.Size >> 30; gib > maxImageGiB {
		return nil, validate.Errorf("", "%s holds a disk of %d GiB, and GCE imports at most %d", imageFile, gib, maxImageGiB)
	}
	if source.Digest, err = c.Digest(ctx, source.Disk); err != nil {
		return nil, err
	}
	result, err := image.Publish(ctx, c, source, o.forImage())
	return result, c.Finish(ctx, err)
}

func (o Options) forImage() image.Options {
	return image.Options{Options: o.Options, Bucket: o.Bucket, Family: o.Family, StorageLocation: o.StorageLocation, GuestFeatures: o.GuestFeatures}
}
