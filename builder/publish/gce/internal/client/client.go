// Package client is what publishing, machines and families share on GCE: the connection, retries, errors, operations,
// names, and the labels that say whose a resource is.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	// CloudName is the Cloud of every result.
	CloudName = "gce"
	// StorageHost is Cloud Storage's own, whatever the endpoint.
	StorageHost         = "https://storage.googleapis.com"
	computeHost         = "https://compute.googleapis.com"
	resourceManagerHost = "https://cloudresourcemanager.googleapis.com"
	userAgent           = "nodebake"
	// connectAttempts limits the attempts at a service that has never responded.
	connectAttempts = 3
)

// Client is one run's connection to a project. It is not safe for concurrent use.
type Client struct {
	*job.Job
	Project string
	// RunID, in job.RunTag, distinguishes this run's resources from a parallel run's.
	RunID       string
	credentials *auth.Credentials
	// HTTP adds the access token to its requests.
	HTTP    *http.Client
	Compute *compute.Service
	Storage *storage.Service
	// Timeout bounds one attempt at a request.
	Timeout time.Duration
	// ChunkSize is a multiple of 256 KiB, and bounds the memory of an upload.
	ChunkSize int
	// responded has the services that have responded once.
	responded map[Service]bool
}

// Service is one of the APIs that a client calls.
type Service int

const (
	tokenService Service = iota
	computeService
	StorageService
	ResourceManagerService
)

// Account has the fields of gce.Account, which converts to it.
type Account struct {
	Project, ComputeEndpoint, StorageEndpoint string
}

// Connect finds the Application Default Credentials and the project.
func Connect(ctx context.Context, j *job.Job, a Account) (*Client, error) {
	creds, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{compute.CloudPlatformScope}, DisableAsyncRefresh: true})
	if err != nil {
		return nil, fmt.Errorf("%w\nset GOOGLE_APPLICATION_CREDENTIALS, or run \"gcloud auth application-default login\"", err)
	}
	c := &Client{
		Job: j, RunID: strings.ToLower(rand.Text()[:16]), credentials: creds,
		Timeout: time.Minute, ChunkSize: 16 << 20, responded: map[Service]bool{},
	}
	if c.Project, err = resolveProject(ctx, a.Project, creds); err != nil {
		return nil, err
	}
	if c.HTTP, err = httptransport.NewClient(&httptransport.Options{Credentials: creds, DisableTelemetry: true}); err != nil {
		return nil, err
	}
	computeURL := apiURL(cmp.Or(a.ComputeEndpoint, computeHost), "/compute/v1")
	if c.Compute, err = compute.NewService(ctx, option.WithHTTPClient(c.HTTP), option.WithEndpoint(computeURL)); err != nil {
		return nil, err
	}
	c.Compute.UserAgent = userAgent
	c.Storage, err = NewStorage(ctx, c.HTTP, apiURL(cmp.Or(a.StorageEndpoint, StorageHost), "/storage/v1"))
	return c, err
}

// NewResourceManager takes an endpoint, or "" for Google's.
func (c *Client) NewResourceManager(ctx context.Context, endpoint string) (*cloudresourcemanager.Service, error) {
	url := apiURL(cmp.Or(endpoint, resourceManagerHost), "")
	manager, err := cloudresourcemanager.NewService(ctx, option.WithHTTPClient(c.HTTP), option.WithEndpoint(url))
	if err != nil {
		return nil, err
	}
	manager.UserAgent = userAgent
	return manager, nil
}

// NewStorage returns a storage client that sends its requests through httpClient.
func NewStorage(ctx context.Context, httpClient *http.Client, url string) (*storage.Service, error) {
	service, err := storage.NewService(ctx, option.WithHTTPClient(httpClient), option.WithEndpoint(url))
	if err != nil {
		return nil, err
	}
	service.UserAgent = userAgent
	return service, nil
}

func resolveProject(ctx context.Context, project string, creds *auth.Credentials) (_ string, err error) {
	project = cmp.Or(project, os.Getenv("GOOGLE_CLOUD_PROJECT"))
	if project == "" {
		if project, err = creds.ProjectID(ctx); err != nil {
			return "", fmt.Errorf("find the project of the credentials: %w", err)
		}
	}
	if project == "" {
		return "", validate.Errorf("Project", "the credentials name no project: give one, or set GOOGLE_CLOUD_PROJECT")
	}
	return project, ProjectRule.Required("Project", "project", project)
}

// apiURL accepts an endpoint that already has the API's path, as gcloud's and Terraform's do.
func apiURL(endpoint, api string) string {
	return strings.TrimSuffix(strings.TrimRight(endpoint, "/"), api) + api + "/"
}

// Call makes an authenticated request, and retries transient errors. The SDK retries none of these itself.
func (c *Client) Call(ctx context.Context, to Service, action string, request func(context.Context) error) error {
	// The token is fetched first, so that an error of the credentials is not taken for one of the service.
	err := c.RetryRequest(ctx, tokenService, "get an access token", func(ctx context.Context) error {
		_, err := c.credentials.Token(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return c.RetryRequest(ctx, to, action, request)
}

// RetryRequest is Call for a request that needs no access token.
func (c *Client) RetryRequest(ctx context.Context, to Service, action string, request func(context.Context) error) error {
	connectFailures := 0
	retryable := func(err error) bool {
		if Status(err) != 0 {
			return isRetryableResponse(err)
		}
		// A service that has never responded is more likely misspelled than down.
		if !c.responded[to] && isUnreachable(err) {
			connectFailures++
		}
		return connectFailures < connectAttempts && isConnectionError(err, to)
	}
	return c.Retry(ctx, action, retryable, func() error {
		timeout := c.Timeout
		if to == StorageService && c.responded[to] { // a chunk may take long on a slow link
			timeout *= 4
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err := convertError(action, request(ctx))
		if err == nil || Status(err) != 0 {
			c.responded[to] = true
		}
		return err
	})
}

// Fetch is Call for a request to Compute Engine with a result.
func Fetch[T any](ctx context.Context, c *Client, action string, request func(context.Context) (*T, error)) (found *T, err error) {
	err = c.Call(ctx, computeService, action, func(ctx context.Context) (err error) {
		found, err = request(ctx)
		return err
	})
	return found, err
}

// Find is Fetch for a resource that may not exist, and then returns nil.
func Find[T any](ctx context.Context, c *Client, action string, request func(context.Context) (*T, error)) (*T, error) {
	found, err := Fetch(ctx, c, action, request)
	return found, IgnoreNotFound(err)
}

// EachPage calls read with "", and then with each page token that it returns. A call that fails is repeated with the same token.
func (c *Client) EachPage(ctx context.Context, action string, read func(ctx context.Context, token string) (next string, _ error)) error {
	for token := ""; ; {
		var next string
		err := c.Call(ctx, computeService, action, func(ctx context.Context) (err error) {
			next, err = read(ctx, token)
			return err
		})
		if err != nil || next == "" {
			return err
		}
		token = next
	}
}
