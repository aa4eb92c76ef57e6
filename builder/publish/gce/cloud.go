// Package gce publishes images to Google Compute Engine, and launches machines from them.
package gce

import "github.com/nodebake/nodebake/builder/publish"

const cloudName = "gce"

// Cloud implements publish.Cloud.
type Cloud = publish.Adapter[Options, LaunchOptions]

// New returns the Cloud that calls Publish and Launch with these settings.
func New(image Options, machine LaunchOptions) *Cloud {
	return publish.Adapt(cloudName, image, machine, Publish, Launch)
}
