package image

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const (
	// stagingPrefix lets a bucket's lifecycle rule find what a killed run has left.
	stagingPrefix = "nodebake-staging/"
	// maxUploads limits how often an upload starts over.
	maxUploads = 3
)

// archive is a disk's .tar.gz in a bucket.
type archive struct {
	object string
	size   int64
}

// stage puts an image's archive in the bucket until the job ends, under a name that no other run uses.
func stage(ctx context.Context, c *client.Client, bucket, name string, source *job.Image) (archive, error) {
	// An image is as large as its disk.raw. The padding is a hole in the archive, which is neither read nor sent.
	padded, err := source.Disk.Pad(source.RootSize.Bytes())
	if err != nil {
		return archive{}, err
	}
	for attempt := 1; ; attempt++ {
		a := archive{object: fmt.Sprintf("%s%s-%s-%d.tar.gz", stagingPrefix, name, c.RunID, attempt)}
		// Transfer caps the progress at the total, so the padding does not count.
		err := c.Transfer("upload the disk", source.Disk.Size, func(advance func(int64)) (err error) {
			a.size, err = uploadDisk(ctx, c, bucket, a.object, padded, advance)
			return err
		})
		if !errors.Is(err, errStartOver) || attempt == maxUploads {
			return a, err
		}
		c.Log.Warn(err.Error())
	}
}

// uploadDisk streams a disk's archive to an object, and returns its size.
func uploadDisk(ctx context.Context, c *client.Client, bucket, object string, disk format.Disk, advance func(int64)) (int64, error) {
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(format.WriteGCE(ctx, w, disk, advance))
	}()
	size, err := upload(ctx, c, bucket, object, r)
	r.Close()
	<-written
	return size, err
}
