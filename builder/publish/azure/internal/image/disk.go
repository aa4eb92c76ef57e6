package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/pageblob"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// grantAccess returns a client that writes to the disk through a SAS.
func grantAccess(ctx context.Context, d *client.Disk) (*pageblob.Client, error) {
	request := armcompute.GrantAccessData{Access: new(armcompute.AccessLevelWrite), DurationInSeconds: new(int32(sasLifetime / time.Second))}
	var access *client.Poller[armcompute.DisksClientGrantAccessResponse]
	err := d.Run(ctx, "get write access to "+d.What, func(ctx context.Context) (_ client.Operation, err error) {
		access, err = client.Started(d.Disks.BeginGrantAccess(ctx, d.ResourceGroup, d.Name, request, nil))
		return access, err
	})
	if err != nil {
		return nil, err
	}
	// The SDK's error about a bad URL would quote the signature.
	sas := value(access.Value.AccessSAS)
	if u, err := url.Parse(sas); err != nil || u.Scheme != "https" {
		return nil, fmt.Errorf("get write access to %s: the response has no https URL", d.What)
	}
	return pageblob.NewClientWithNoCredential(sas, blobOptions(d.Client))
}

func revokeAccess(ctx context.Context, d *client.Disk) error {
	return d.Run(ctx, "revoke access to "+d.What, func(ctx context.Context) (client.Operation, error) {
		return client.Started(d.Disks.BeginRevokeAccess(ctx, d.ResourceGroup, d.Name, nil))
	})
}

// stageDisk uploads straight to a managed disk, which needs no storage account.
func (s *stager) stageDisk(ctx context.Context, name string) (*gallery.StorageProfile, error) {
	d := s.NewDisk(name, armcompute.Disk{
		Location: &s.Location,
		Tags:     s.CreateTags(s.ImageTags(s.image.Digest, "")),
		SKU:      &armcompute.DiskSKU{Name: new(armcompute.DiskStorageAccountTypesStandardLRS)},
		Properties: &armcompute.DiskProperties{
			CreationData:          &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionUpload), UploadSizeBytes: &s.vhd.Size},
			OSType:                new(armcompute.OperatingSystemTypesLinux),
			HyperVGeneration:      new(armcompute.HyperVGenerationV2),
			SupportedCapabilities: &armcompute.SupportedCapabilities{Architecture: new(armcompute.Architecture(s.image.Arch.Azure))},
		},
	})
	d.Temporary = true
	source := osDiskSource(armcompute.GalleryDiskImageSource{ID: new(s.ID(client.DiskKind, name))})
	if _, err := d.Ensure(ctx); err != nil {
		return nil, err
	}
	if s.Would("upload the image to that disk, and remove it at the end") {
		return source, nil
	}
	// This is set before the request for access, since its response may be lost.
	d.BeforeDelete = func(ctx context.Context) error { return s.revokeUnfinished(ctx, d) }
	pages, err := grantAccess(ctx, d)
	if err != nil {
		return nil, err
	}
	if err := s.upload(ctx, pages); err != nil {
		return nil, err
	}
	if err := revokeAccess(ctx, d); err != nil {
		return nil, err
	}
	d.BeforeDelete = nil
	return source, nil
}

// revokeUnfinished is revokeAccess for a disk that may lack the footer that Azure requires.
func (s *stager) revokeUnfinished(ctx context.Context, d *client.Disk) error {
	revokeErr := revokeAccess(ctx, d)
	if job.APIError(revokeErr).Code != "InvalidVhd" {
		return revokeErr
	}
	pages, err := grantAccess(ctx, d)
	if err != nil {
		return fmt.Errorf("%w; %w", revokeErr, err)
	}
	if err := s.putFooter(ctx, pages); err != nil {
		return fmt.Errorf("%w; %w", revokeErr, err)
	}
	return revokeAccess(ctx, d)
}

func (s *stager) removeStaleDisks(ctx context.Context) error {
	pages, err := client.List(ctx, s.Client, "list the disks", func() *runtime.Pager[armcompute.DisksClientListByResourceGroupResponse] {
		return s.Disks.NewListByResourceGroupPager(s.ResourceGroup, nil)
	})
	errs := []error{client.IgnoreNotFound(err)}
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
	name, runID := value(d.Name), client.Tag(d.Tags, job.RunTag)
	return strings.HasPrefix(name, stagingPrefix) && runID != "" && strings.HasSuffix(name, runID) && d.ManagedBy == nil
}

func (s *stager) removeDiskIfStale(ctx context.Context, found *armcompute.Disk) error {
	d := s.NewDisk(value(found.Name), armcompute.Disk{})
	d.Seen = *found
	return removeIfStale(s.Client, d.What, value(found.Properties).TimeCreated, func() error { return deleteStaged(ctx, d) })
}

// deleteStaged removes a staging disk that an earlier run has left, and the managed image that was made from it.
func deleteStaged(ctx context.Context, d *client.Disk) error {
	if strings.HasPrefix(d.Name, managedImagePrefix) {
		if err := newManagedImage(d.Client, d.Name, armcompute.Image{}).Delete(ctx); err != nil {
			return err
		}
	}
	if value(value(d.Seen.Properties).DiskState) == armcompute.DiskStateActiveUpload {
		d.BeforeDelete = func(ctx context.Context) error { return revokeAccess(ctx, d) }
	}
	return d.Delete(ctx)
}

// DeleteSource removes the staging disk and managed image that a version which has just been read was made from, if its run left them.
func DeleteSource(ctx context.Context, v *gallery.Version) error {
	storage := value(value(v.Seen.Properties).StorageProfile)
	source := cmp.Or(value(value(storage.Source).ID), value(value(value(storage.OSDiskImage).Source).ID))
	name := path.Base(source)
	isHere := strings.EqualFold(source, v.ID(client.DiskKind, name)) || strings.EqualFold(source, v.ID(managedImageKind, name))
	if !isHere || !strings.HasPrefix(name, stagingPrefix) {
		return nil
	}
	d := v.NewDisk(name, armcompute.Disk{})
	if s, err := d.Find(ctx); s == nil || !isStagingDisk(&d.Seen) {
		return err
	}
	return deleteStaged(ctx, d)
}
