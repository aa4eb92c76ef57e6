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

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
)

const diskKind = "Microsoft.Compute/disks"

// disk is a managed disk, as it was last seen and as it is to be made.
type disk struct {
	resource
	name       string
	seen, want armcompute.Disk
}

func (c *client) newDisk(disks *armcompute.DisksClient, name string) *disk {
	d := &disk{resource: resource{client: c, what: "the disk " + c.id(diskKind, name)}, name: name}
	d.get = func(ctx context.Context) (*state, error) {
		got, err := disks.Get(ctx, c.ResourceGroup, name, nil)
		d.seen = got.Disk
		s := &state{tags: got.Tags, provisioning: value(value(got.Properties).ProvisioningState)}
		if got.ManagedBy != nil {
			s.needed = "it is attached to " + *got.ManagedBy
		}
		return s, err
	}
	d.put = creation(&d.resource, func(ctx context.Context) (*runtime.Poller[armcompute.DisksClientCreateOrUpdateResponse], error) {
		return disks.BeginCreateOrUpdate(ctx, c.ResourceGroup, name, d.want, nil)
	})
	d.delete = deletion(&d.resource, func(ctx context.Context) (*runtime.Poller[armcompute.DisksClientDeleteResponse], error) {
		return disks.BeginDelete(ctx, c.ResourceGroup, name, nil)
	})
	return d
}

// stageDisk uploads straight to a managed disk, which takes no storage account.
func (p *publisher) stageDisk(ctx context.Context, name string, vhd export.Disk) (*armcompute.GalleryDiskImageSource, error) {
	d := p.newDisk(p.disks, name)
	d.want = armcompute.Disk{
		Location: &p.Location,
		Tags:     p.tags(publish.DigestTag, p.digest),
		SKU:      &armcompute.DiskSKU{Name: new(armcompute.DiskStorageAccountTypesStandardLRS)},
		Properties: &armcompute.DiskProperties{
			CreationData:          &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionUpload), UploadSizeBytes: &vhd.Size},
			OSType:                new(armcompute.OperatingSystemTypesLinux),
			HyperVGeneration:      new(armcompute.HyperVGenerationV2),
			SupportedCapabilities: &armcompute.SupportedCapabilities{Architecture: &p.architecture},
		},
	}
	// open is set from before the request for access, whose reply may be lost.
	var open bool
	remove := d.delete
	d.staging = true
	d.delete = func(ctx context.Context) error {
		var revoked error
		if open {
			revoked = p.revokeUnfinished(ctx, d, vhd)
		}
		// Once the disk is gone, so is all access to it.
		err := remove(ctx)
		if err != nil && revoked != nil {
			return fmt.Errorf("%w; before that: %w", err, revoked)
		}
		return err
	}

	source := &armcompute.GalleryDiskImageSource{ID: new(p.id(diskKind, name))}
	if _, err := d.ensure(ctx); err != nil || p.Would("upload the image to that disk, and remove it at the end") {
		return source, err
	}
	open = true
	pages, err := p.grant(ctx, d)
	if err != nil {
		return nil, err
	}
	if err := p.upload(ctx, pages, vhd); err != nil {
		return nil, err
	}
	if err := p.revoke(ctx, d); err != nil {
		return nil, err
	}
	open = false
	return source, nil
}

func (p *publisher) grant(ctx context.Context, d *disk) (*pageblob.Client, error) {
	access, err := operate(ctx, p.client, "get write access to "+d.what, func(ctx context.Context) (*runtime.Poller[armcompute.DisksClientGrantAccessResponse], error) {
		request := armcompute.GrantAccessData{Access: new(armcompute.AccessLevelWrite), DurationInSeconds: new(int32(uploadLimit / time.Second))}
		return p.disks.BeginGrantAccess(ctx, p.ResourceGroup, d.name, request, nil)
	})
	if err != nil {
		return nil, err
	}
	// An error about the address would quote its signature.
	if u, err := url.Parse(value(access.AccessSAS)); err != nil || u.Scheme != "https" {
		return nil, fmt.Errorf("get write access to %s: the reply has no https address", d.what)
	}
	return pageblob.NewClientWithNoCredential(*access.AccessSAS, &pageblob.ClientOptions{ClientOptions: p.blobOptions()})
}

func (p *publisher) revoke(ctx context.Context, d *disk) error {
	_, err := operate(ctx, p.client, "revoke access to "+d.what, func(ctx context.Context) (*runtime.Poller[armcompute.DisksClientRevokeAccessResponse], error) {
		return p.disks.BeginRevokeAccess(ctx, p.ResourceGroup, d.name, nil)
	})
	return err
}

// revokeUnfinished is revoke for a disk that may lack the footer on which Azure insists.
func (p *publisher) revokeUnfinished(ctx context.Context, d *disk, vhd export.Disk) error {
	refused := p.revoke(ctx, d)
	if refusalOf(refused).Code != "InvalidVhd" {
		return refused
	}
	pages, err := p.grant(ctx, d)
	if err == nil {
		err = p.putFooter(ctx, pages, vhd)
	}
	if err != nil {
		return fmt.Errorf("%w; %w", refused, err)
	}
	return p.revoke(ctx, d)
}

func (p *publisher) sweepDisks(ctx context.Context) error {
	type page = armcompute.DisksClientListByResourceGroupResponse
	disks, err := list(ctx, p.client, "list the disks",
		func() *runtime.Pager[page] { return p.disks.NewListByResourceGroupPager(p.ResourceGroup, nil) },
		func(p page) []*armcompute.Disk { return p.Value })
	for _, found := range disks {
		name, run := value(found.Name), tag(found.Tags, runTag)
		if !strings.HasPrefix(name, stagingPrefix) || run == "" || !strings.HasSuffix(name, run) || found.ManagedBy != nil {
			continue
		}
		d, properties := p.newDisk(p.disks, name), value(found.Properties)
		err = errors.Join(err, p.sweepOne(d.what, properties.TimeCreated, func() error {
			if strings.HasPrefix(name, managedImagePrefix) {
				if err := p.managedImage(name).delete(ctx); err != nil {
					return err
				}
			}
			var revoked error
			if value(properties.DiskState) == armcompute.DiskStateActiveUpload {
				revoked = p.revoke(ctx, d)
			}
			if err := d.delete(ctx); err != nil {
				return errors.Join(revoked, err)
			}
			return nil
		}))
	}
	return err
}
