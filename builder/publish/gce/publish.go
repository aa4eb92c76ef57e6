package gce

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Publish creates a Compute Engine image from an image file of any format. The result's ID is
// projects/P/global/images/NAME. If it fails it removes what it has created, or returns a *publish.LeftoverError.
func Publish(ctx context.Context, imageFile string, o Options) (*publish.Result, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	c, err := connect(ctx, job.New(o.Common), o.Account)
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
	result, err := c.publish(ctx, source, o)
	return result, c.Finish(ctx, err)
}

func (c *client) publish(ctx context.Context, source *job.Image, o Options) (*publish.Result, error) {
	version := strings.ReplaceAll(o.Version, ".", "-")
	o.Name = cmp.Or(o.Name, makeName(source.Name, cmp.Or(version, source.Digest[:shortDigest])))
	o.GuestFeatures = slices.Concat(requiredFeatures, o.GuestFeatures)
	id := imageLink(c.project, o.Name)

	i := &image{client: c, o: o, source: source}
	r := &resource{client: c, kind: i, what: "the image " + id, labels: c.ImageTags(i.digestLabel(), version)}
	existed, err := r.ensure(ctx)
	if err != nil {
		return nil, err
	}
	rootGiB := source.RootSize.GiB
	if existed {
		rootGiB = int(i.seen.DiskSizeGb)
		i.warnAboutExisting(id)
		if err := i.joinFamily(ctx); err != nil {
			return nil, err
		}
	}
	result := c.NewResult(cloudName, o.Name, source)
	result.ID, result.Existed, result.RootSizeGiB, result.Uploaded = id, existed, rootGiB, i.archive.size
	result.Candidate = o.Candidate && !existed || existed && isCandidate(i.seen)
	return result, nil
}
