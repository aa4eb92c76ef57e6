package azure

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// Options are the settings of Publish. Name is the image definition's, and defaults to the recipe's name. Without
// Version, a version that has the image's digest is returned; a new one is 1.0.0, or the highest with its last number raised.
type Options struct {
	publish.Options
	Account
	// Gallery is required. It is made if it is absent.
	Gallery string
	// TargetRegions get a replica each, as Location always does.
	TargetRegions []string
	// StorageAccount, a name or an ID, and Container stage the image in a page blob in place of a managed disk. Both must exist.
	StorageAccount, Container string
	// BlobEndpoint replaces the storage account's address, https://ACCOUNT.blob.core.windows.net in the public cloud.
	BlobEndpoint string
}

// maxImageGiB is the limit in Azure's guide for Linux images.
const maxImageGiB = 1023

// Publish makes a gallery image version from an image file of any format.
func Publish(ctx context.Context, image string, o Options) (*publish.Result, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	j := job.New(o.Common)
	disk, err := j.OpenVerified(ctx, image, 1<<20, o.AllowSecrets)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	rootSize, err := job.NewRootSize(o.RootSizeGiB, disk.Size)
	if err != nil {
		return nil, err
	}
	// A version is as large as its VHD. The padding is a hole, which is neither read nor sent.
	padded, err := disk.Pad(rootSize.Bytes())
	if err != nil {
		return nil, err
	}
	return publishDisk(ctx, j, disk, padded, rootSize, o)
}

func publishDisk(ctx context.Context, j *job.Job, disk *job.Image, padded export.Disk, rootSize job.RootSize, o Options) (*publish.Result, error) {
	p, err := newPublisher(j, o, disk)
	if err != nil {
		return nil, err
	}
	defer p.close()
	p.padded, p.rootSize = padded, rootSize
	result, err := p.publish(ctx)
	return result, j.Finish(ctx, err)
}

func (p *publisher) publish(ctx context.Context) (*publish.Result, error) {
	// The first request comes before the digest, so that wrong credentials fail at once.
	versions, err := p.listVersions(ctx, p.o.Name)
	if err != nil {
		return nil, err
	}
	if p.digest, err = p.Digest(ctx, p.image); err != nil {
		return nil, err
	}
	if err := p.chooseVersion(versions); err != nil {
		return nil, err
	}
	if err := p.ensureDefinition(ctx); err != nil {
		return nil, err
	}
	p.sweep(ctx)
	existed, err := p.ensureVersion(ctx)
	if err != nil {
		return nil, err
	}
	result := &publish.Result{
		Cloud: "azure", ID: p.versionID(), Name: p.o.Name, Digest: p.digest, Enrolled: job.Enrolled(p.image.Certificate),
		RootSizeGiB: cmp.Or(p.existingGiB, p.rootSize.GiB), Existed: existed, Uploaded: p.uploaded, Plan: p.Plan(),
	}
	for _, region := range p.regions {
		result.Regions = append(result.Regions, publish.Region{Name: region, ID: result.ID})
	}
	return result, nil
}

// publisher is one run of Publish.
type publisher struct {
	*client
	o     Options
	image *job.Image
	// padded is the image's disk, enlarged to rootSize.
	padded       export.Disk
	rootSize     job.RootSize
	architecture armcompute.Architecture

	galleries     *armcompute.GalleriesClient
	definitions   *armcompute.GalleryImagesClient
	versions      *armcompute.GalleryImageVersionsClient
	disks         *armcompute.DisksClient
	managedImages *armcompute.ImagesClient

	digest, version string
	regions         []string
	uploaded        int64
	// existingGiB is the size of the version, if it was there already.
	existingGiB int
	// refusesDisks says that the definition's security type rules a managed disk out as a version's source.
	refusesDisks bool
}

func newPublisher(j *job.Job, o Options, image *job.Image) (*publisher, error) {
	o.Name = cmp.Or(o.Name, strings.TrimRight(image.Manifest.Name, "._-"))
	if err := definitionRule.check(o.Name); err != nil {
		return nil, err
	}
	architecture, ok := map[string]armcompute.Architecture{"amd64": armcompute.ArchitectureX64, "arm64": armcompute.ArchitectureArm64}[image.Manifest.Arch]
	if !ok {
		return nil, job.Usagef("Azure has no machines for the architecture %q", image.Manifest.Arch)
	}
	if image.Size > maxImageGiB<<30 {
		return nil, job.Usagef("the disk has %d GiB, and Azure takes up to %d", image.Size>>30, maxImageGiB)
	}
	c, err := connect(j, o.Account)
	if err != nil {
		return nil, err
	}
	gallery, err := armcompute.NewClientFactory(c.Subscription, c.credential, c.armOptions(galleryAPI))
	if err != nil {
		return nil, err
	}
	managedImages, err := armcompute.NewImagesClient(c.Subscription, c.credential, c.armOptions(machineAPI))
	if err != nil {
		return nil, err
	}
	disks, err := armcompute.NewDisksClient(c.Subscription, c.credential, c.armOptions(diskAPI))
	return &publisher{
		client: c, o: o, image: image, architecture: architecture, regions: o.TargetRegions, disks: disks, managedImages: managedImages,
		galleries: gallery.NewGalleriesClient(), definitions: gallery.NewGalleryImagesClient(), versions: gallery.NewGalleryImageVersionsClient(),
	}, err
}

// complete fills in the defaults and checks the result. TargetRegions then starts with Location, and StorageAccount is an ID.
func (o *Options) complete() error {
	err := cmp.Or(job.CheckOptions(o.Options), o.Account.complete(), galleryRule.check(o.Gallery), definitionRule.checkIfSet(o.Name), checkTags(o.Tags),
		job.CheckRootSize(o.RootSizeGiB, maxImageGiB))
	if err != nil {
		return err
	}
	regions := []string{o.Location}
	for _, region := range o.TargetRegions {
		if err := regionRule.check(regionName(region)); err != nil {
			return err
		}
		if !slices.Contains(regions, regionName(region)) {
			regions = append(regions, regionName(region))
		}
	}
	o.TargetRegions = regions

	if o.StorageAccount == "" {
		if o.Container != "" || o.BlobEndpoint != "" {
			return job.Usagef("a container or a blob endpoint needs a storage account")
		}
		return nil
	}
	account, err := o.resolve("storage account", "Microsoft.Storage/storageAccounts", o.StorageAccount)
	if err != nil {
		return err
	}
	env, _ := o.environment()
	o.StorageAccount = account.String()
	o.BlobEndpoint = strings.TrimSuffix(cmp.Or(o.BlobEndpoint, "https://"+account.Name+"."+env.blobDomain), "/")
	return cmp.Or(storageRule.check(account.Name), containerRule.check(o.Container), checkEndpoint("blob", o.BlobEndpoint))
}
