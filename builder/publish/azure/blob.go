package azure

import (
	"context"
	"errors"
	"net/http"
	"regexp"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/pageblob"

	export "github.com/nodebake/nodebake/builder/internal/format"
)

func (p *publisher) containerURL() string { return p.o.BlobEndpoint + "/" + p.o.Container }

func (p *publisher) pageBlob(name string) (*pageblob.Client, error) {
	return pageblob.NewClient(p.containerURL()+"/"+name, p.credential, &pageblob.ClientOptions{ClientOptions: p.blobOptions()})
}

// stageBlob uploads to a page blob in the user's container.
func (p *publisher) stageBlob(ctx context.Context, name string, vhd export.Disk) (*armcompute.GalleryDiskImageSource, error) {
	pages, err := p.pageBlob(name)
	if err != nil {
		return nil, err
	}
	source := &armcompute.GalleryDiskImageSource{URI: new(pages.URL()), StorageAccountID: &p.o.StorageAccount}
	what := "the blob " + pages.URL()
	if p.Would("upload the image to %s, and remove it at the end", what) {
		return source, nil
	}
	var mayExist bool
	p.Always(what, func(ctx context.Context) error {
		if !mayExist {
			return nil
		}
		return p.deleteBlob(ctx, pages)
	})
	// The name is this run's alone, so a second attempt can only replace the first one's empty blob.
	err = p.call(ctx, "create "+what, func() error {
		_, err := pages.Create(context.WithoutCancel(ctx), vhd.Size, nil)
		silence, silent := errors.AsType[*noReply](err)
		mayExist = mayExist || err == nil || silent && !silence.stranger || refusalOf(explain("", err)).status >= http.StatusInternalServerError
		return err
	})
	if err != nil {
		return nil, err
	}
	return source, p.upload(ctx, pages, vhd)
}

func (p *publisher) deleteBlob(ctx context.Context, pages *pageblob.Client) error {
	err := p.call(ctx, "delete the blob "+pages.URL(), func() error {
		_, err := pages.Delete(ctx, nil)
		return err
	})
	if isAbsent(err) {
		return nil
	}
	return err
}

// blobList is the reply to List Blobs. Its first page, of up to 5,000, is enough for a sweep.
type blobList struct {
	Blobs []struct {
		Name    string `xml:"Name"`
		Created string `xml:"Properties>Creation-Time"`
	} `xml:"Blobs>Blob"`
}

// listStaged does without azblob's package for containers, which would bring in Apache Arrow.
func (p *publisher) listStaged(ctx context.Context) (list blobList, err error) {
	signIn := runtime.NewBearerTokenPolicy(p.credential, []string{"https://storage.azure.com/.default"}, nil)
	pipeline := runtime.NewPipeline("nodebake", "v1.0.0", runtime.PipelineOptions{PerRetry: []policy.Policy{signIn}}, new(p.blobOptions()))
	req, err := runtime.NewRequest(ctx, http.MethodGet, p.containerURL()+"?restype=container&comp=list&prefix="+stagingPrefix)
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

var stagedBlob = regexp.MustCompile(`^` + stagingPrefix + `[0-9a-f]{12}-[a-z2-7]{12}\.vhd$`)

func (p *publisher) sweepBlobs(ctx context.Context) error {
	list, failures := fetch(ctx, p.client, "list the blobs", func() (blobList, error) { return p.listStaged(ctx) })
	for _, item := range list.Blobs {
		created, err := http.ParseTime(item.Created)
		if err != nil || !stagedBlob.MatchString(item.Name) {
			continue
		}
		pages, err := p.pageBlob(item.Name)
		if err == nil {
			err = p.sweepOne("the blob "+pages.URL(), &created, func() error { return p.deleteBlob(ctx, pages) })
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
