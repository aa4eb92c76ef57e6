// Package gce publishes images to Google Compute Engine, promotes and retires them, and launches machines from them.
package gce

import (
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
)

// Cloud implements publish.Cloud and publish.Catalog. Its fields hold the account and the settings that only this cloud has.
type Cloud struct {
	Image   Options
	Machine LaunchOptions
	Catalog
}

// New returns the Cloud with these settings. Its Catalog has the image's account and family.
func New(image Options, machine LaunchOptions) *Cloud {
	return &Cloud{Image: image, Machine: machine, Catalog: Catalog{Account: image.Account, Family: image.Family}}
}

func (Cloud) Name() string { return client.CloudName }

func (c Cloud) Validate(o publish.Options) error {
	c.Image.Options = o
	return c.Image.Validate()
}

func (c Cloud) Publish(ctx context.Context, imageFile string, o publish.Options) (*publish.Result, error) {
	c.Image.Options = o
	return Publish(ctx, imageFile, c.Image)
}

func (c Cloud) Launch(ctx context.Context, imageID string, o publish.LaunchOptions) (*publish.Machine, error) {
	c.Machine.LaunchOptions = o
	return Launch(ctx, imageID, c.Machine)
}

// Terminate takes the account and the zone from Machine.
func (c Cloud) Terminate(ctx context.Context, name string, o publish.Common) (*publish.Termination, error) {
	return Terminate(ctx, name, TerminateOptions{Common: o, Account: c.Machine.Account, Zone: c.Machine.Zone})
}
