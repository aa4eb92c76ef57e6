package gce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// mostGiB is the largest disk that GCE imports.
const mostGiB = 2048

// baseFeatures are the guest features that an image must have.
var baseFeatures = []string{"UEFI_COMPATIBLE", "GVNIC", "VIRTIO_SCSI_MULTIQUEUE"}

// metalFeature lets bare-metal machines boot an image. A new image gets it, and an existing one is usable without it.
const metalFeature = "IDPF"

// Options are the settings of Publish.
type Options struct {
	publish.Options
	Account
	// Bucket is required. It holds the archive until GCE has imported it.
	Bucket string
	// Family is the image family to join.
	Family string
	// StorageLocation is the region or multi-region that stores the image. By default GCE chooses.
	StorageLocation string
	// GuestFeatures are added to UEFI_COMPATIBLE, GVNIC, IDPF and VIRTIO_SCSI_MULTIQUEUE.
	GuestFeatures []string
}

// Publish makes a Compute Engine image from an image file of any format. The result's ID is projects/P/global/images/NAME.
func Publish(ctx context.Context, image string, o Options) (*publish.Result, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	j := job.New(o.Common)
	c, err := connect(ctx, j, o.Account)
	if err != nil {
		return nil, err
	}
	disk, err := j.OpenVerified(ctx, image, 1<<30, o.AllowSecrets)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	if disk.Size > mostGiB<<30 {
		return nil, job.Usagef("%s holds a disk of %d GiB, and GCE imports at most %d", image, disk.Size>>30, mostGiB)
	}
	rootSize, err := job.NewRootSize(o.RootSizeGiB, disk.Size)
	if err != nil {
		return nil, err
	}
	digest, err := j.Digest(ctx, disk)
	if err != nil {
		return nil, err
	}
	return c.publish(ctx, disk, digest, rootSize, o)
}

func (c *client) publish(ctx context.Context, disk *job.Image, digest string, rootSize job.RootSize, o Options) (*publish.Result, error) {
	version := strings.ReplaceAll(o.Version, ".", "-")
	o.Name = cmp.Or(o.Name, fitName(disk.Manifest.Name, cmp.Or(version, digest[:12])))
	o.GuestFeatures = slices.Concat(baseFeatures, o.GuestFeatures)
	labels := with(c.Tags, map[string]string{publish.DigestTag: digest[:40]})
	if version != "" {
		labels[publish.VersionTag] = version
	}
	id := fmt.Sprintf("projects/%s/global/images/%s", c.project, o.Name)

	i := &image{client: c, o: o, disk: disk, digest: digest, rootSize: rootSize}
	existed, err := (&resource{client: c, kind: i, what: "the image " + id, labels: labels}).ensure(ctx)
	rootGiB := rootSize.GiB
	if err == nil && existed {
		rootGiB = int(i.found.DiskSizeGb)
		c.WarnOfSmallRoot(id, rootGiB, rootSize)
		if !slices.Contains(features(i.found), metalFeature) {
			c.Log.Warn("the image exists without the guest feature " + metalFeature + "; for bare-metal machines, publish under another name or version")
		}
		if run := i.found.Labels[runLabel]; run != "" {
			// Its object is not this run's to delete: it may be alive.
			c.Log.Warn("the run that made the image has not finished; if it was killed, its archive may be left", "prefix", stagingFolder+o.Name+"-"+run)
		}
		err = i.joinFamily(ctx)
	}
	if err != nil {
		return nil, c.Finish(ctx, err)
	}
	return &publish.Result{
		Cloud: "gce", ID: id, Name: o.Name, Digest: digest, Enrolled: job.Enrolled(disk.Certificate),
		RootSizeGiB: rootGiB, Existed: existed, Uploaded: i.uploaded, Plan: c.Plan(),
	}, c.Finish(ctx, nil)
}

func (o Options) check() error {
	if o.Bucket == "" {
		return job.Usagef("GCE imports an image from Cloud Storage: name a bucket that can hold it meanwhile")
	}
	return cmp.Or(
		job.CheckOptions(o.Options),
		job.CheckRootSize(o.RootSizeGiB, mostGiB),
		o.Account.check(),
		checkLabels(o.Tags),
		nameRule.optional("name", o.Name),
		nameRule.optional("family", o.Family),
		bucketRule.check("bucket", o.Bucket),
		locationRule.optional("storage location", o.StorageLocation),
		featureRule.check("guest feature", o.GuestFeatures...),
	)
}
