package azure

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/pageblob"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const diskKind = "Microsoft.Compute/disks"

// disk is a managed disk.
type disk struct {
	resource
	name string
	// seen is what get read last.
	seen armcompute.Disk
}

func (c *client) newDisk(name string, want armcompute.Disk) *disk {
	d := &disk{resource: resource{client: c, what: "the disk " + c.id(diskKind, name)}, name: name}
	d.get = func(ctx context.Context) (*state, error) {
		got, err := c.disks.Get(ctx, c.ResourceGroup, name, nil)
		d.seen = got.Disk
		s := &state{tags: got.Tags, provisioning: value(value(got.Properties).ProvisioningState)}
		if got.ManagedBy != nil {
			s.inUse = "it is attached to " + *got.ManagedBy
		}
		return s, err
	}
	d.beginPut = func(ctx context.Context, _ bool) (operation, error) {
		return started(c.disks.BeginCreateOrUpdate(ctx, c.ResourceGroup, name, want, nil))
	}
	d.beginDelete = func(ctx context.Context) (operation, error) {
		return started(c.disks.BeginDelete(ctx, c.ResourceGroup, name, nil))
	}
	return d
}

// grantAccess returns a client that writes to the disk through a SAS.
func (d *disk) grantAccess(ctx context.Context) (*pageblob.Client, error) {
	request := armcompute.GrantAccessData{Access: new(armcompute.AccessLevelWrite), DurationInSeconds: new(int32(sasLifetime / time.Second))}
	var access *poller[armcompute.DisksClientGrantAccessResponse]
	err := d.run(ctx, "get write access to "+d.what, func(ctx context.Context) (_ operation, err error) {
		access, err = started(d.disks.BeginGrantAccess(ctx, d.ResourceGroup, d.name, request, nil))
		return access, err
	})
	if err != nil {
		return nil, err
	}
	// The SDK's error about a bad URL would quote the signature.
	sas := value(access.value.AccessSAS)
	if u, err := url.Parse(sas); err != nil || u.Scheme != "https" {
		return nil, fmt.Errorf("get write access to %s: the response has no https URL", d.what)
	}
	return pageblob.NewClientWithNoCredential(sas, d.blobOptions())
}

func (d *disk) revokeAccess(ctx context.Context) error {
	return d.run(ctx, "revoke access to "+d.what, func(ctx context.Context) (operation, error) {
		return started(d.disks.BeginRevokeAccess(ctx, d.ResourceGroup, d.name, nil))
	})
}

// stageDisk uploads straight to a managed disk, which needs no storage account.
func (s *stager) stageDisk(ctx context.Context, name string) (*storageProfile, error) {
	d := s.newDisk(name, armcompute.Disk{
		Location: &s.Location,
		Tags:     s.createTags(s.ImageTags(s.image.Digest, "")),
		SKU:      &armcompute.DiskSKU{Name: new(armcompute.DiskStorageAccountTypesStandardLRS)},
		Properties: &armcompute.DiskProperties{
			CreationData:          &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionUpload), UploadSizeBytes: &s.vhd.Size},
			OSType:                new(armcompute.OperatingSystemTypesLinux),
			HyperVGeneration:      new(armcompute.HyperVGenerationV2),
			SupportedCapabilities: &armcompute.SupportedCapabilities{Architecture: new(armcompute.Architecture(s.image.Arch.Azure))},
		},
	})
	d.temporary = true
	source := osDiskSource(armcompute.GalleryDiskImageSource{ID: new(s.id(diskKind, name))})
	if _, err := d.ensure(ctx); err != nil {
		return nil, err
	}
	if s.Would("upload the image to that disk, and remove it at the end") {
		return source, nil
	}
	// This is set before the request for access, since its response may be lost.
	d.beforeDelete = func(ctx context.Context) error { return s.revokeUnfinished(ctx, d) }
	pages, err := d.grantAccess(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.upload(ctx, pages); err != nil {
		return nil, err
	}
	if err := d.revokeAccess(ctx); err != nil {
		return nil, err
	}
	d.beforeDelete = nil
	return source, nil
}

// revokeUnfinished is revokeAccess for a disk that may lack the footer that Azure requires.
func (s *stager) revokeUnfinished(ctx context.Context, d *disk) error {
	revokeErr := d.revokeAccess(ctx)
	if job.APIError(revokeErr).Code != "InvalidVhd" {
		return revokeErr
	}
	pages, err := d.grantAccess(ctx)
	if err != nil {
		return fmt.Errorf("%w; %w", revokeErr, err)
	}
	if err := s.putFooter(ctx, pages); err != nil {
		return fmt.Errorf("%w; %w", revokeErr, err)
	}
	return d.revokeAccess(ctx)
}

func (s *stager) removeStaleDisks(ctx context.Context) error {
	pages, err := list(ctx, s.client, "list the disks", func() *runtime.Pager[armcompute.DisksClientListByResourceGroupResponse] {
		return s.disks.NewListByResourceGroupPager(s.ResourceGroup, nil)
	})
	errs := []error{ignoreNotFound(err)}
	for _, page := range pages {
		for _, found := range page.Value {
			if isStagingDisk(found) {
				errs = append(errs, s.removeDiskIfStale(ctx, found))
			}
		}
	}
	return errors.Join(errs...)
}

func isStagingDisk(d *armcompute.Disk) bool {
	name, runID := value(d.Name), tag(d.Tags, job.RunTag)
	return strings.HasPrefix(name, stagingPrefix) && runID != "" && strings.HasSuffix(name, runID) && d.ManagedBy == nil
}

func (s *stager) removeDiskIfStale(ctx context.Context, found *armcompute.Disk) error {
	d := s.newDisk(value(found.Name), armcompute.Disk{})
	d.seen = *found
	return s.removeIfStale(d.what, value(found.Properties).TimeCreated, func() error { return d.deleteStaged(ctx) })
}

// deleteStaged removes a staging disk that an earlier run has left, and the managed image that was made from it.
func (d *disk) deleteStaged(ctx context.Context) error {
	if strings.HasPrefix(d.name, managedImagePrefix) {
		if err := d.newManagedImage(d.name, armcompute.Image{}).delete(ctx); err != nil {
			return err
		}
	}
	if value(value(d.seen.Properties).DiskState) == armcompute.DiskStateActiveUpload {
		d.beforeDelete = d.revokeAccess
	}
	return d.delete(ctx)
}
