package client

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

const DiskKind = "Microsoft.Compute/disks"

// Disk is a managed disk.
type Disk struct {
	Resource
	Name string
	// Seen is what Get read last.
	Seen armcompute.Disk
}

// NewDisk returns the disk with a name. want matters only if it is to be created.
func (c *Client) NewDisk(name string, want armcompute.Disk) *Disk {
	d := &Disk{Resource: Resource{Client: c, What: "the disk " + c.ID(DiskKind, name)}, Name: name}
	d.Get = func(ctx context.Context) (*State, error) {
		got, err := c.Disks.Get(ctx, c.ResourceGroup, name, nil)
		d.Seen = got.Disk
		s := &State{Tags: got.Tags, Provisioning: value(value(got.Properties).ProvisioningState)}
		if got.ManagedBy != nil {
			s.InUse = "it is attached to " + *got.ManagedBy
		}
		return s, err
	}
	d.BeginPut = func(ctx context.Context, _ bool) (Operation, error) {
		return Started(c.Disks.BeginCreateOrUpdate(ctx, c.ResourceGroup, name, want, nil))
	}
	d.BeginDelete = func(ctx context.Context) (Operation, error) {
		return Started(c.Disks.BeginDelete(ctx, c.ResourceGroup, name, nil))
	}
	return d
}
