// Package gce publishes images to Google Compute Engine, and launches machines from them.
package gce

import (
	"context"

	"github.com/nodebake/nodebake/builder/publish"
)

const cloudName = "gce"

// Cloud implements publish.Cloud.
type Cloud struct {
	Account Account
	// Image and Machine hold the settings that only GCE has. Each call replaces their embedded structs.
	Image   Options
	Machine LaunchOptions
}

// Name returns "gce".
func (*Cloud) Name() string { return cloudName }

// Validate calls Options.Validate.
func (c *Cloud) Validate(o publish.Options) error { return c.options(o).Validate() }

// Publish calls the function Publish.
func (c *Cloud) Publish(ctx context.Context, imageFile string, o publish.Options) (*publish.Result, error) {
	return Publish(ctx, imageFile, c.options(o))
}

// Launch calls the function Launch.
func (c *Cloud) Launch(ctx context.Context, imageID string, o publish.LaunchOptions) (*publish.Machine, error) {
	all := c.Machine
	all.LaunchOptions, all.Account = o, c.Account
	return Launch(ctx, imageID, all)
}

func (c *Cloud) options(o publish.Options) Options {
	all := c.Image
	all.Options, all.Account = o, c.Account
	return all
}
