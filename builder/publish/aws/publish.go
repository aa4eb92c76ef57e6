package aws

import (
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/image"
)

// Publish creates an AMI from an image file of any format. If it fails it removes what
// it has created, or returns a *publish.LeftoverError.
func Publish(ctx context.Context, imageFile string, o Options) (*publish.Result, error) {
	s, settings, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	return image.PublishFile(ctx, s, imageFile, settings)
}

// connect validates the options, and completes them with the account's own region. It makes no request.
func (o Options) connect(ctx context.Context) (*client.Session, image.Options, error) {
	if err := o.Validate(); err != nil {
		return nil, image.Options{}, err
	}
	s, err := o.newSession(ctx, o.Common, "")
	if err != nil {
		return nil, image.Options{}, err
	}
	regions := o.regions(s.Home().Name)
	keys, err := o.keysByRegion(regions)
	return s, image.Options{
		Options: o.Options, Family: o.Family, Regions: regions, Encrypt: o.Encrypt || len(keys) > 0, Keys: keys,
		ShareWith: o.ShareWith, Parent: image.Parent{ID: o.Parent, Path: o.ParentImage},
	}, err
}
