// Package client is one run's connection to Azure: its requests, retries and errors, the operations
// that it waits for, and the creation and removal of resources.
package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// The SDKs ask for the newest API versions, which reach sovereign clouds late and change defaults.
const (
	diskAPI    = "2024-03-02"
	galleryAPI = "2024-03-03"
	MachineAPI = "2024-07-01"
	NetworkAPI = "2024-05-01"
	BlobAPI    = "2021-12-02"
	AccessAPI  = "2022-04-01"
)

// Client is one run's connection to Azure.
type Client struct {
	*job.Job
	Account
	// RunID, in job.RunTag, distinguishes this run's resources from another's. Resource Manager has no idempotency tokens.
	RunID      string
	transport  *transport
	Credential azcore.TokenCredential

	Galleries     *armcompute.GalleriesClient
	Definitions   *armcompute.GalleryImagesClient
	Versions      *armcompute.GalleryImageVersionsClient
	SoftDeleted   *armcompute.SoftDeletedResourceClient
	Disks         *armcompute.DisksClient
	ManagedImages *armcompute.ImagesClient
	Machines      *armcompute.VirtualMachinesClient
	// Manager makes the requests for which no SDK is linked.
	Manager *arm.Client
}

// Connect makes no request. The gallery may be in another subscription than the account.
func Connect(j *job.Job, a Account, gallerySubscription string) (*Client, error) {
	c := &Client{Job: j, Account: a, RunID: strings.ToLower(rand.Text()[:12]), transport: newTransport()}
	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: c.SDKOptions(),
		// The authority is one of Azure's or the user's choice, so the public cloud need not be asked about it.
		DisableInstanceDiscovery: true,
	})
	if err != nil {
		return nil, fmt.Errorf("find credentials: %w", err)
	}
	c.Credential = credential
	var errs [8]error
	c.Galleries, errs[0] = armcompute.NewGalleriesClient(gallerySubscription, credential, c.ARMOptions(galleryAPI))
	c.Definitions, errs[1] = armcompute.NewGalleryImagesClient(gallerySubscription, credential, c.ARMOptions(galleryAPI))
	c.Versions, errs[2] = armcompute.NewGalleryImageVersionsClient(gallerySubscription, credential, c.ARMOptions(galleryAPI))
	c.SoftDeleted, errs[3] = armcompute.NewSoftDeletedResourceClient(gallerySubscription, credential, c.ARMOptions(galleryAPI))
	c.Disks, errs[4] = armcompute.NewDisksClient(a.Subscription, credential, c.ARMOptions(diskAPI))
	c.ManagedImages, errs[5] = armcompute.NewImagesClient(a.Subscription, credential, c.ARMOptions(MachineAPI))
	c.Machines, errs[6] = armcompute.NewVirtualMachinesClient(a.Subscription, credential, c.ARMOptions(MachineAPI))
	c.Manager, errs[7] = arm.NewClient("nodebake", "v1.0.0", credential, c.ARMOptions(""))
	return c, errors.Join(errs[:]...)
}

func (c *Client) Close() { c.transport.client.CloseIdleConnections() }

func (c *Client) SDKOptions() policy.ClientOptions {
	return policy.ClientOptions{
		Cloud: cloud.Configuration{
			ActiveDirectoryAuthorityHost: c.AuthorityEndpoint,
			Services: map[cloud.ServiceName]cloud.ServiceConfiguration{
				cloud.ResourceManager: {Endpoint: c.ResourceManagerEndpoint, Audience: c.ResourceManagerEndpoint},
			},
		},
		Transport: c.transport,
		Retry:     policy.RetryOptions{MaxRetries: -1},
		Telemetry: policy.TelemetryOptions{ApplicationID: "nodebake"},
	}
}

func (c *Client) ARMOptions(apiVersion string) *arm.ClientOptions {
	o := &arm.ClientOptions{ClientOptions: c.SDKOptions(), DisableRPRegistration: true}
	o.APIVersion = apiVersion
	return o
}

// MaxTags is how many tags a resource can have.
const MaxTags = 50

// CreateTags returns the tags of a new resource: these and the run's ID.
func (c *Client) CreateTags(tags map[string]string) map[string]*string {
	all := map[string]*string{job.RunTag: new(c.RunID)}
	for key, value := range tags {
		all[key] = &value
	}
	return all
}

// Call makes a request that is safe to repeat.
func (c *Client) Call(ctx context.Context, action string, request func() error) error {
	return c.Retry(ctx, action, newRetryable(), func() error { return convertError(action, request()) })
}

// Fetch is Call for a request with a result.
func Fetch[T any](ctx context.Context, c *Client, action string, request func() (T, error)) (result T, err error) {
	err = c.Call(ctx, action, func() error {
		result, err = request()
		return err
	})
	return result, err
}

// Send makes one request to Resource Manager. body is nil for none.
func (c *Client) Send(ctx context.Context, method, url string, body any) (*http.Response, error) {
	req, err := runtime.NewRequest(ctx, method, url)
	if err != nil {
		return nil, err
	}
	if body != nil {
		if err := runtime.MarshalAsJSON(req, body); err != nil {
			return nil, err
		}
	}
	resp, err := c.Manager.Pipeline().Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, runtime.NewResponseError(resp)
	}
	return resp, nil
}

func GetJSON[T any](ctx context.Context, c *Client, url string) (result T, err error) {
	resp, err := c.Send(ctx, http.MethodGet, url, nil)
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	err = runtime.UnmarshalAsJSON(resp, &result)
	return result, err
}

// List returns all pages.
func List[Page any](ctx context.Context, c *Client, action string, newPager func() *runtime.Pager[Page]) ([]Page, error) {
	// A pager cannot continue after an error, so a retry starts from the first page.
	return Fetch(ctx, c, action, func() (pages []Page, err error) {
		for pager := newPager(); pager.More(); {
			page, err := pager.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			pages = append(pages, page)
		}
		return pages, nil
	})
}

// Step is Task, except that a dry run reports nothing.
func (c *Client) Step(name string, work func() error) error {
	if c.DryRun {
		return work()
	}
	return c.Task(name, work)
}
