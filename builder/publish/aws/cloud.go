// Package aws publishes an image as an AMI, through the EBS direct APIs, and starts EC2 instances from it.
package aws

import "github.com/nodebake/nodebake/builder/publish"

const cloudName = "aws"

// Cloud implements publish.Cloud.
type Cloud = publish.Adapter[Options, LaunchOptions]

// New returns the Cloud that calls Publish and Launch with these settings.
func New(image Options, machine LaunchOptions) *Cloud {
	return publish.Adapt(cloudName, image, machine, Publish, Launch)
}
