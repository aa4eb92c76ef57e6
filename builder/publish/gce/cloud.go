// Package gce publishes images to Google Compute Engine, and launches machines from them.
package gce

import (
	"context"

	"github.com/nodebake/nodebake/builder/publish"
)

const cloudName = "gce"

// Cloud implements publish.Cloud. Its fields hold the account and the settings that only this cloud has.
type Cloud struct {
	Image   Options
	Machine LaunchOptions
}

// New returns the Cloud with these settings.
func New(image Options, machine LaunchOptions) *Cloud {
	return &Cloud{Image: image, Machine: machine}
}

func (Cloud) Name() string { return cloudName }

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
