// Package azure publishes, promotes and retires image versions in an Azure Compute Gallery, and launches machines from them.
package azure

import (
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
)

// Cloud implements publish.Cloud and publish.Catalog. Its fields hold the account and the settings that only this cloud has.
type Cloud struct {
	Catalog
	Image   Options
	Machine LaunchOptions
}

// New returns the Cloud with these settings. Its Catalog is the image's gallery.
func New(image Options, machine LaunchOptions) *Cloud {
	return &Cloud{Catalog: Catalog{Account: image.Account, Gallery: image.Gallery}, Image: image, Machine: machine}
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

// Terminate removes a machine in the account of Machine.
func (c Cloud) Terminate(ctx context.Context, name string, o publish.Common) (*publish.Termination, error) {
	return Terminate(ctx, name, TerminateOptions{Common: o, Account: c.Machine.Account})
}
