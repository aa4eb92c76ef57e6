// Package machine launches and terminates EC2 instances, with their data disks and addresses.
package machine

import (
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

// Options are the validated settings of aws.LaunchOptions.
type Options struct {
	publish.LaunchOptions
	Subnet          string
	SecurityGroups  []string
	PublicAddress   bool
	InstanceProfile string
	MetadataHops    int
	IPForwarding    bool

	VolumeInitializationRate int
}

// region adds this package's requests to a region's clients.
type region struct{ *client.Region }

func value[T any](p *T) T { return client.Value(p) }
