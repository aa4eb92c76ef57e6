// Package azure publishes images as versions in an Azure Compute Gallery, and launches machines from them.
package azure

import "github.com/nodebake/nodebake/builder/publish"

const cloudName = "azure"

// Cloud implements publish.Cloud.
type Cloud = publish.Adapter[Options, LaunchOptions]

// New returns the Cloud that calls Publish and Launch with these settings.
func New(image Options, machine LaunchOptions) *Cloud {
	return publish.Adapt(cloudName, image, machine, Publish, Launch)
}
