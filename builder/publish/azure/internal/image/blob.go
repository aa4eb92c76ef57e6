package image

import (
	"context"
	"errors"
	"net/http"
	"regexp"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/pageblob"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
)

func (s *stager) pageBlob(name string) (*pageblob.Client, error) {
	return pageblob.NewClient(s.containerURL+"/"+name, s.Credential, blobOptions(s.Client))
}

// stageBlob uploads to a page blob in the user's container.
func (s *stager) stageBlob(ctx context.Context, name string) (*gallery.StorageProfile, error) {
	pages, err := s.pageBlob(name)
	if err != nil {
		return nil, err
	}
	source := osDiskSource(armcompute.GalleryDiskImageSource{URI: new(pages.URL()), StorageAccountID: &s.storageAccount})
	what := "the blob " + pages.URL()
	if s.Would("upload the image to %s, and remove it at the end", what) {
		return source, nil
	}
	cleanup := s.Always(what, func(ctx context.Context) error { return deleteBlob(ctx, s.Client, pages) })
	// The name is unique to this run, so a second attempt can only replace the first one's empty blob.
	var mayExist bool
	err = s.Call(ctx, "create "+what, func() error {
		_, err := pages.Create(context.WithoutCancel(ctx), s.vhd.Size, nil)
		mayExist = mayExist || err == nil || client.IsAmbiguous(err)
		return err
	})
	if !mayExist {
		cleanup.Cancel()
	}
	if err != nil {
		return nil, err
	}
	return source, s.upload(ctx, pages)
}

func deleteBlob(ctx context.Context, c *client.Client, pages *pageblob.Client) error {
	return client.IgnoreNotFound(c.Call(ctx, "delete the blob "+pages.URL(), func() error {
		_, err := pages.Delete(ctx, nil)
		return err
	}))
}

// blobList is the response to List Blobs. Its first page, of up to 5,000, is enough for removing stale ones.
type blobList struct {
	Blobs []struct {
		Name    string `xml:"Name"`
		Created string `xml:"Properties>Creation-Time"`
	} `xml:"Blobs>Blob"`
}

// listBlobs avoids azblob's package for containers, which would link Apache Arrow.
func (s *stager) listBlobs(ctx context.Context) (list blobList, err error) {
	auth := runtime.NewBearerTokenPolicy(s.Credential, []string{"https://storage.azure.com/.default"}, nil)
	pipeline := runtime.NewPipeline("nodebake", "v1.0.0",
		runtime.PipelineOptions{PerRetry: []policy.Policy{auth}}, &blobOptions(s.Client).ClientOptions)
	req, err := runtime.NewRequest(ctx, http.MethodGet, s.containerURL+"?restype=container&comp=list&prefix="+stagingPrefix)
	if err != nil {
		return list, err
	}
	resp, err := pipeline.Do(req)
	if err != nil {
		return list, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return list, runtime.NewResponseError(resp)
	}
	err = runtime.UnmarshalAsXML(resp, &list)
	return list, err
}

var stagedBlobName = regexp.MustCompile(`^` + stagingPrefix + `[0-9a-f]{12}-[a-z2-7]{12}\.vhd$`)

func (s *stager) removeStaleBlobs(ctx context.Context) error {
	list, err := client.Fetch(ctx, s.Client, "list the blobs", func() (blobList, error) { return s.listBlobs(ctx) })
	if err != nil {
		return err
	}
	var errs []error
	for _, item := range list.Blobs {
		created, err := http.ParseTime(item.Created)
		if err != nil || !stagedBlobName.MatchString(item.Name) {
			continue
		}
		pages, err := s.pageBlob(item.Name)
		if err != nil {
			return err
		}
		errs = append(errs, removeIfStale(s.Client, "the blob "+pages.URL(), &created, func() error { return deleteBlob(ctx, s.Client, pages) }))
	}
	return errors.Join(errs...)
}
