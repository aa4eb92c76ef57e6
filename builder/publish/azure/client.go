package azure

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
	machineAPI = "2024-07-01"
	networkAPI = "2024-05-01"
	blobAPI    = "2021-12-02"
	accessAPI  = "2022-04-01"
)

// client is one run's connection to Azure.
type client struct {
	*job.Job
	Account
	// runID, in job.RunTag, distinguishes this run's resources from another's. Resource Manager has no idempotency tokens.
	runID      string
	transport  *transport
	credential azcore.TokenCredential

	galleries     *armcompute.GalleriesClient
	definitions   *armcompute.GalleryImagesClient
	versions      *armcompute.GalleryImageVersionsClient
	softDeleted   *armcompute.SoftDeletedResourceClient
	disks         *armcompute.DisksClient
	managedImages *armcompute.ImagesClient
	machines      *armcompute.VirtualMachinesClient
	// manager makes the requests for which no SDK is linked.
	manager *arm.Client
}

// connect makes no request. The gallery may be in another subscription than the account.
func connect(j *job.Job, a Account, gallerySubscription string) (*client, error) {
	c := &client{Job: j, Account: a, runID: strings.ToLower(rand.Text()[:12]), transport: newTransport()}
	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: c.options(),
		// The authority is one of Azure's or the user's choice, so the public cloud need not be asked about it.
		DisableInstanceDiscovery: true,
	})
	if err != nil {
		return nil, fmt.Errorf("find credentials: %w", err)
	}
	c.credential = credential
	var errs [8]error
	c.galleries, errs[0] = armcompute.NewGalleriesClient(gallerySubscription, credential, c.armOptions(galleryAPI))
	c.definitions, errs[1] = armcompute.NewGalleryImagesClient(gallerySubscription, credential, c.armOptions(galleryAPI))
	c.versions, errs[2] = armcompute.NewGalleryImageVersionsClient(gallerySubscription, credential, c.armOptions(galleryAPI))
	c.softDeleted, errs[3] = armcompute.NewSoftDeletedResourceClient(gallerySubscription, credential, c.armOptions(galleryAPI))
	c.disks, errs[4] = armcompute.NewDisksClient(a.Subscription, credential, c.armOptions(diskAPI))
	c.managedImages, errs[5] = armcompute.NewImagesClient(a.Subscription, credential, c.armOptions(machineAPI))
	c.machines, errs[6] = armcompute.NewVirtualMachinesClient(a.Subscription, credential, c.armOptions(machineAPI))
	c.manager, errs[7] = arm.NewClient("nodebake", "v1.0.0", credential, c.armOptions(""))
	return c, errors.Join(errs[:]...)
}

func (c *client) close() { c.transport.client.CloseIdleConnections() }

func (c *client) options() policy.ClientOptions {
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

func (c *client) armOptions(apiVersion string) *arm.ClientOptions {
	o := &arm.ClientOptions{ClientOptions: c.options(), DisableRPRegistration: true}
	o.APIVersion = apiVersion
	return o
}

// createTags returns the tags of a new resource: these and the run's ID.
func (c *client) createTags(tags map[string]string) map[string]*string {
	all := map[string]*string{job.RunTag: new(c.runID)}
	for key, value := range tags {
		all[key] = &value
	}
	return all
}

// call makes a request that is safe to repeat.
func (c *client) call(ctx context.Context, action string, request func() error) error {
	return c.Retry(ctx, action, newRetryable(), func() error { return convertError(action, request()) })
}

// fetch is call for a request with a result.
func fetch[T any](ctx context.Context, c *client, action string, request func() (T, error)) (result T, err error) {
	err = c.call(ctx, action, func() error {
		result, err = request()
		return err
	})
	return result, err
}

// send makes one request to Resource Manager. body is nil for none.
func (c *client) send(ctx context.Context, method, url string, body any) (*http.Response, error) {
	req, err := runtime.NewRequest(ctx, method, url)
	if err != nil {
		return nil, err
	}
	if body != nil {
		if err := runtime.MarshalAsJSON(req, body); err != nil {
			return nil, err
		}
	}
	resp, err := c.manager.Pipeline().Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, runtime.NewResponseError(resp)
	}
	return resp, nil
}

func getJSON[T any](ctx context.Context, c *client, url string) (result T, err error) {
	resp, err := c.send(ctx, http.MethodGet, url, nil)
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	err = runtime.UnmarshalAsJSON(resp, &result)
	return result, err
}

// list returns all pages.
func list[Page any](ctx context.Context, c *client, action string, newPager func() *runtime.Pager[Page]) ([]Page, error) {
	// A pager cannot continue after an error, so a retry starts from the first page.
	return fetch(ctx, c, action, func() (pages []Page, err error) {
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

// task is Task, except that a dry run reports nothing.
func (c *client) task(name string, work func() error) error {
	if c.DryRun {
		return work()
	}
	return c.Task(name, work)
}

// value is what p points to, or the zero value.
func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
