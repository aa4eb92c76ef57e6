package image

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const (
	stagingPrefix = "nodebake-staging-"
	// sasLifetime is how long a disk's SAS is valid. With client.OperationTimeout it bounds how long a run needs what it staged.
	sasLifetime = 12 * time.Hour
	staleAfter  = 24 * time.Hour
)

// stager uploads an image as a VHD to a temporary resource, from which Azure creates the version.
type stager struct {
	*client.Client
	image *job.Image
	// disk is the image's, enlarged to its root size, and vhd is that with its footer.
	disk, vhd format.Disk
	// storageAccount and containerURL are as in Spec.
	storageAccount, containerURL string
	// acceptsDisks says that the definition takes a managed disk as a version's source.
	acceptsDisks bool

	// stage sets these.
	staged   *gallery.StorageProfile
	uploaded int64
}

func newStager(c *client.Client, image *job.Image, padded format.Disk, o Spec, acceptsDisks bool) (*stager, error) {
	vhd, err := format.VHD(padded)
	return &stager{
		Client: c, image: image, disk: padded, vhd: vhd, acceptsDisks: acceptsDisks,
		storageAccount: o.StorageAccount, containerURL: o.ContainerURL,
	}, err
}

// stage uploads the image to a resource that is removed when the run ends.
func (s *stager) stage(ctx context.Context) (_ *gallery.StorageProfile, err error) {
	name := s.image.Digest[:12] + "-" + s.RunID
	switch {
	case s.storageAccount != "":
		s.staged, err = s.stageBlob(ctx, stagingPrefix+name+".vhd")
	case s.acceptsDisks:
		s.staged, err = s.stageDisk(ctx, stagingPrefix+name)
	default:
		s.staged, err = s.stageManagedImage(ctx, managedImagePrefix+name)
	}
	return s.staged, err
}

func osDiskSource(source armcompute.GalleryDiskImageSource) *gallery.StorageProfile {
	return &gallery.StorageProfile{OSDiskImage: &armcompute.GalleryOSDiskImage{Source: &source}}
}

// removeStale removes what killed runs have staged. This run does not depend on it, so a failure is only a warning.
func (s *stager) removeStale(ctx context.Context) {
	remove := s.removeStaleDisks
	if s.storageAccount != "" {
		remove = s.removeStaleBlobs
	}
	if err := remove(ctx); err != nil && ctx.Err() == nil {
		s.Log.Warn("could not clean up after earlier runs", "error", err)
	}
}

// removeIfStale removes a resource that another run staged, once that run cannot still be running.
func removeIfStale(c *client.Client, what string, created *time.Time, remove func() error) error {
	if created == nil || time.Since(*created) < staleAfter {
		c.Log.Warn("another run is using " + what + ", or was killed and left it; a run removes it once it is a day old")
		return nil
	}
	if c.Would("remove %s, which an earlier run left", what) {
		return nil
	}
	return c.Step("remove "+what, remove)
}
