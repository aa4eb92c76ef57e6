package gallery

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
)

// CustomKeys returns the keys that a profile adds to db.
func CustomKeys(profile *armcompute.ImageVersionSecurityProfile) []*armcompute.UefiKey {
	return value(value(value(profile).UefiSettings).AdditionalSignatures).Db
}

// GetWithKeys reads a version with its UEFI settings.
func (d Definition) GetWithKeys(ctx context.Context, action, name string) (*ImageVersion, error) {
	return client.Fetch(ctx, d.Client, action, func() (*ImageVersion, error) {
		got, err := d.Versions.Get(ctx, d.Group, d.Gallery, d.Name, name, expand(armcompute.ReplicationStatusTypesUefiSettings))
		return &got.GalleryImageVersion, err
	})
}
