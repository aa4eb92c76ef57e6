package gce

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// stagingFolder lets a bucket's lifecycle rule find what a killed run has left.
const stagingFolder = "nodebake-staging/"

// errStartOver marks what only a new session can mend.
var errStartOver = errors.New("the upload has to start over")

// stage puts the disk's archive in the bucket until the job ends, under a name that no other run uses.
func (c *client) stage(ctx context.Context, bucket, name string, disk export.Disk, rootSize job.RootSize) (object string, size int64, err error) {
	// An image is as large as its disk.raw. The padding is a hole in the archive, which is neither read nor sent.
	padded, err := disk.Pad(rootSize.Bytes())
	if err != nil {
		return "", 0, err
	}
	for attempt := 1; ; attempt++ {
		s := &session{client: c, bucket: bucket, object: fmt.Sprintf("%s%s-%s-%d.tar.gz", stagingFolder, name, c.run, attempt)}
		err := c.Task("upload the disk", disk.Size, func(advance func(int64)) error {
			if err := s.start(ctx); err != nil {
				return err
			}
			// Until it has an address, a session can hold nothing.
			c.Always(s.String(), s.discard)
			left := disk.Size
			return s.sendDisk(ctx, padded, func(bytes int64) {
				bytes = min(bytes, left) // the padding is no progress
				left -= bytes
				advance(bytes)
			})
		})
		if !errors.Is(err, errStartOver) || attempt == 3 {
			return s.object, s.stored, err
		}
		c.Log.Warn(err.Error())
	}
}

func (s *session) sendDisk(ctx context.Context, disk export.Disk, advance func(int64)) error {
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(export.WriteGCE(ctx, w, disk, advance))
	}()
	err := s.send(ctx, r)
	r.Close()
	<-written
	return err
}

// send holds each byte until the server has confirmed it, which the SDK's uploader does not do: that never asks how much has arrived.
func (s *session) send(ctx context.Context, archive io.Reader) error {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	// The one byte more tells whether a chunk is the last.
	window := bufio.NewReaderSize(io.TeeReader(archive, sum), s.chunkSize+1)
	for {
		data, err := window.Peek(s.chunkSize + 1)
		part := chunk{offset: s.stored, data: data[:min(len(data), s.chunkSize)]}
		if err == io.EOF {
			part.crc32c = base64.StdEncoding.EncodeToString(sum.Sum(nil))
		} else if err != nil {
			return fmt.Errorf("pack the disk: %w", err)
		}
		if err := s.advance(ctx, part); err != nil {
			return err
		}
		if o := s.complete; o != nil {
			if !part.last() || int64(o.Size) != part.end() || o.Crc32c != part.crc32c {
				return fmt.Errorf("%w: %v has %d bytes with the CRC32C %s, which is not what was sent", errStartOver, s, o.Size, o.Crc32c)
			}
			s.stored = part.end()
			return nil
		}
		if _, err := window.Discard(int(s.stored - part.offset)); err != nil {
			return err
		}
	}
}
