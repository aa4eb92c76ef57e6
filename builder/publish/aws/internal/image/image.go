// Package image uploads a disk to an EBS snapshot, registers it as an AMI, and copies and shares that.
package image

import (
	"context"
	"fmt"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const gib = 1 << 30

// Options are the validated settings of aws.Options.
type Options struct {
	publish.Options
	Family string
	// Regions has each one that gets the AMI once, the home region first.
	Regions []string
	Encrypt bool
	// Keys is empty, or has the ARN of a KMS key for each region.
	Keys      map[string]string
	ShareWith []string
	Parent    Parent
}

// PublishFile is Publish for an image file of any format. It also reads the parent's file, and finds the credentials.
func PublishFile(ctx context.Context, s *client.Session, path string, o Options) (*publish.Result, error) {
	image, err := s.OpenImage(ctx, path, gib, o.Options)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	if o.Parent.Path != "" {
		file, err := format.Open(ctx, o.Parent.Path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if o.Parent.Disk, err = file.Pad(gib); err != nil {
			return nil, fmt.Errorf("%s: %w", o.Parent.Path, err)
		}
	}
	if err := s.LoadCredentials(ctx); err != nil {
		return nil, err
	}
	if image.Digest, err = s.Digest(ctx, image.Disk); err != nil {
		return nil, err
	}
	return Publish(ctx, s, image, o)
}

// Publish gives each region an AMI of the image. If it fails it removes what it has created.
func Publish(ctx context.Context, s *client.Session, image *job.Image, o Options) (*publish.Result, error) {
	var targets []*target
	for _, name := range o.Regions {
		targets = append(targets, &target{region: &region{s.In(name)}, encrypt: o.Encrypt, key: o.Keys[name]})
	}
	result, err := publishImage(ctx, targets, image, o)
	return result, s.Finish(ctx, err)
}

// region adds this package's requests to a region's clients.
type region struct{ *client.Region }

func value[T any](p *T) T { return client.Value(p) }
