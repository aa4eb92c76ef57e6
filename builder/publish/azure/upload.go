package azure

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/pageblob"
	"golang.org/x/sync/errgroup"

	export "github.com/nodebake/nodebake/builder/internal/format"
)

const (
	uploaders = 8
	// maxWrite is the most that Put Page takes. Zeros are skipped in blocks of grain, so that a few cost no further request.
	maxWrite, grain = 4 << 20, 256 << 10
	footerSize      = 512

	stagingPrefix = "nodebake-staging-"
	// uploadLimit is how long a disk's SAS holds. With operationLimit it bounds a run's need of what it staged.
	uploadLimit = 12 * time.Hour
	staleAfter  = 24 * time.Hour
)

// stage uploads the image as a VHD to a place that goes when the run ends.
func (p *publisher) stage(ctx context.Context) (*armcompute.GalleryImageVersionStorageProfile, error) {
	vhd, err := export.VHD(p.padded)
	if err != nil {
		return nil, err
	}
	name := p.digest[:12] + "-" + p.run
	var staged *armcompute.GalleryDiskImageSource
	switch {
	case p.o.StorageAccount != "":
		staged, err = p.stageBlob(ctx, stagingPrefix+name+".vhd", vhd)
	case p.refusesDisks:
		image, err := p.stageManagedImage(ctx, managedImagePrefix+name, vhd)
		return &armcompute.GalleryImageVersionStorageProfile{Source: image}, err
	default:
		staged, err = p.stageDisk(ctx, stagingPrefix+name, vhd)
	}
	return &armcompute.GalleryImageVersionStorageProfile{OSDiskImage: &armcompute.GalleryOSDiskImage{Source: staged}}, err
}

// sweep removes what runs that were killed have staged. It is a favour, so a failure is only a warning.
func (p *publisher) sweep(ctx context.Context) {
	sweep := p.sweepDisks
	if p.o.StorageAccount != "" {
		sweep = p.sweepBlobs
	}
	if err := sweep(ctx); err != nil && ctx.Err() == nil {
		p.Log.Warn("could not clean up after earlier runs", "error", err)
	}
}

// sweepOne removes something that another run staged, once that run cannot be alive.
func (p *publisher) sweepOne(what string, created *time.Time, remove func() error) error {
	if created == nil || time.Since(*created) < staleAfter {
		p.Log.Warn("another run is using " + what + ", or was killed and left it; a run removes it once it is a day old")
		return nil
	}
	if p.Would("remove %s, which an earlier run left", what) {
		return nil
	}
	return p.task("remove "+what, remove)
}

// upload writes all of a VHD that is not zero to an empty page blob.
func (p *publisher) upload(ctx context.Context, pages *pageblob.Client, vhd export.Disk) error {
	total := int64(footerSize)
	err := p.padded.Runs(ctx, grain, maxWrite, func(_ int64, data []byte) error {
		total += int64(len(data))
		return nil
	})
	if err != nil {
		return err
	}
	return p.Task("upload", total, func(advance func(int64)) error {
		// Azure refuses to revoke access to a disk without its footer, so that goes first.
		if err := p.putFooter(ctx, pages, vhd); err != nil {
			return err
		}
		advance(footerSize)
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(uploaders)
		err := p.padded.Runs(ctx, grain, maxWrite, func(offset int64, data []byte) error {
			data = bytes.Clone(data)
			group.Go(func() error {
				err := p.putPages(ctx, pages, offset, data)
				if err == nil {
					advance(int64(len(data)))
				}
				return err
			})
			return nil
		})
		p.uploaded = total
		return cmp.Or(group.Wait(), err)
	})
}

func (p *publisher) putFooter(ctx context.Context, pages *pageblob.Client, vhd export.Disk) error {
	footer := make([]byte, footerSize)
	if _, err := vhd.ReadAt(footer, vhd.Size-footerSize); err != nil {
		return err
	}
	return p.putPages(ctx, pages, vhd.Size-footerSize, footer)
}

func (p *publisher) putPages(ctx context.Context, pages *pageblob.Client, offset int64, data []byte) error {
	sum := md5.Sum(data)
	return p.call(ctx, "upload the image", func() error {
		_, err := pages.UploadPages(ctx, streaming.NopCloser(bytes.NewReader(data)), blob.HTTPRange{Offset: offset, Count: int64(len(data))},
			&pageblob.UploadPagesOptions{TransactionalValidation: blob.TransferValidationTypeMD5(sum[:])})
		return err
	})
}

func (c *client) blobOptions() policy.ClientOptions {
	o := c.options()
	o.PerCallPolicies = []policy.Policy{blobVersion{}}
	return o
}

// blobVersion asks for blobAPI. azblob has no setting for it.
type blobVersion struct{}

func (blobVersion) Do(req *policy.Request) (*http.Response, error) {
	// The SDK sets this header in lower case, which Header.Set would not replace.
	const name = "x-ms-version"
	delete(req.Raw().Header, name)
	req.Raw().Header.Set(name, blobAPI)
	return req.Next()
}
