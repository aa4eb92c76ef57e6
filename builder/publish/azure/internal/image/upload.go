package image

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/pageblob"
	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
)

const (
	// maxWrite is the most that Put Page takes.
	maxWrite = 4 << 20
	// minHole is the unit in which zeros are skipped, so that a few zeros cost no extra request.
	minHole    = 256 << 10
	footerSize = 512
)

// upload writes the parts of the VHD that are not zero to an empty page blob.
func (s *stager) upload(ctx context.Context, pages *pageblob.Client) error {
	total := int64(footerSize)
	err := s.disk.Runs(ctx, minHole, maxWrite, func(_ int64, data []byte) error {
		total += int64(len(data))
		return nil
	})
	if err != nil {
		return err
	}
	s.uploaded = total
	return s.Transfer("upload", total, func(advance func(int64)) error {
		// Azure does not revoke access to a disk without a footer, so that goes first.
		if err := s.putFooter(ctx, pages); err != nil {
			return err
		}
		advance(footerSize)
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(client.ParallelRequests)
		err := s.disk.Runs(ctx, minHole, maxWrite, func(offset int64, data []byte) error {
			data = bytes.Clone(data)
			group.Go(func() error {
				if err := putPages(ctx, s.Client, pages, offset, data); err != nil {
					return err
				}
				advance(int64(len(data)))
				return nil
			})
			return nil
		})
		return cmp.Or(group.Wait(), err)
	})
}

func (s *stager) putFooter(ctx context.Context, pages *pageblob.Client) error {
	footer := make([]byte, footerSize)
	if _, err := s.vhd.ReadAt(footer, s.vhd.Size-footerSize); err != nil {
		return err
	}
	return putPages(ctx, s.Client, pages, s.vhd.Size-footerSize, footer)
}

func putPages(ctx context.Context, c *client.Client, pages *pageblob.Client, offset int64, data []byte) error {
	sum := md5.Sum(data)
	span := blob.HTTPRange{Offset: offset, Count: int64(len(data))}
	options := &pageblob.UploadPagesOptions{TransactionalValidation: blob.TransferValidationTypeMD5(sum[:])}
	return c.Call(ctx, "upload the image", func() error {
		_, err := pages.UploadPages(ctx, streaming.NopCloser(bytes.NewReader(data)), span, options)
		return err
	})
}

func blobOptions(c *client.Client) *pageblob.ClientOptions {
	o := c.SDKOptions()
	o.PerCallPolicies = []policy.Policy{blobVersion{}}
	return &pageblob.ClientOptions{ClientOptions: o}
}

// blobVersion is the policy that asks for client.BlobAPI. azblob has no setting for it.
type blobVersion struct{}

func (blobVersion) Do(req *policy.Request) (*http.Response, error) {
	// The SDK sets this header in lower case, which Header.Set would not replace.
	const name = "x-ms-version"
	delete(req.Raw().Header, name)
	req.Raw().Header.Set(name, client.BlobAPI)
	return req.Next()
}
