package gce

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
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	computeHost = "https://compute.googleapis.com"
	storageHost = "https://storage.googleapis.com"
	userAgent   = "nodebake"
	// connectAttempts limits the attempts at a service that has never responded.
	connectAttempts = 3
)

// client is one run's connection to a project. It is not safe for concurrent use.
type client struct {
	*job.Job
	project string
	// runID, in job.RunTag, distinguishes this run's resources from a parallel run's.
	runID       string
	credentials *auth.Credentials
	// http adds the access token to its requests.
	http    *http.Client
	compute *compute.Service
	storage *storage.Service
	// timeout bounds one attempt at a request.
	timeout time.Duration
	// chunkSize is a multiple of 256 KiB, and bounds the memory of an upload.
	chunkSize int
	// responded has the services that have responded once.
	responded map[service]bool
}

type service int

const (
	tokenService service = iota
	computeService
	storageService
	resourceManagerService
)

func connect(ctx context.Context, j *job.Job, a Account) (*client, error) {
	creds, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{compute.CloudPlatformScope}, DisableAsyncRefresh: true})
	if err != nil {
		return nil, fmt.Errorf("%w\nset GOOGLE_APPLICATION_CREDENTIALS, or run \"gcloud auth application-default login\"", err)
	}
	c := &client{
		Job: j, runID: strings.ToLower(rand.Text()[:16]), credentials: creds,
		timeout: time.Minute, chunkSize: 16 << 20, responded: map[service]bool{},
	}
	if c.project, err = resolveProject(ctx, a.Project, creds); err != nil {
		return nil, err
	}
	if c.http, err = httptransport.NewClient(&httptransport.Options{Credentials: creds, DisableTelemetry: true}); err != nil {
		return nil, err
	}
	computeURL := apiURL(cmp.Or(a.ComputeEndpoint, computeHost), "/compute/v1")
	if c.compute, err = compute.NewService(ctx, option.WithHTTPClient(c.http), option.WithEndpoint(computeURL)); err != nil {
		return nil, err
	}
	c.compute.UserAgent = userAgent
	c.storage, err = newStorage(ctx, c.http, apiURL(cmp.Or(a.StorageEndpoint, storageHost), "/storage/v1"))
	return c, err
}

func newStorage(ctx context.Context, client *http.Client, url string) (*storage.Service, error) {
	service, err := storage.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(url))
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
	return project, projectRule.Required("Project", "project", project)
}

// apiURL accepts an endpoint that already has the API's path, as gcloud's and Terraform's do.
func apiURL(endpoint, api string) string {
	return strings.TrimSuffix(strings.TrimRight(endpoint, "/"), api) + api + "/"
}

// call makes an authenticated request, and retries transient errors. The SDK retries none of these itself.
func (c *client) call(ctx context.Context, to service, action string, request func(context.Context) error) error {
	// The token is fetched first, so that an error of the credentials is not taken for one of the service.
	err := c.retryRequest(ctx, tokenService, "get an access token", func(ctx context.Context) error {
		_, err := c.credentials.Token(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return c.retryRequest(ctx, to, action, request)
}

func (c *client) retryRequest(ctx context.Context, to service, action string, request func(context.Context) error) error {
	connectFailures := 0
	retryable := func(err error) bool {
		if status(err) != 0 {
			return isRetryableResponse(err)
		}
		// A service that has never responded is more likely misspelled than down.
		if !c.responded[to] && isUnreachable(err) {
			connectFailures++
		}
		return connectFailures < connectAttempts && isConnectionError(err, to)
	}
	return c.Retry(ctx, action, retryable, func() error {
		timeout := c.timeout
		if to == storageService && c.responded[to] { // a chunk may take long on a slow link
			timeout *= 4
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err := convertError(action, request(ctx))
		if err == nil || status(err) != 0 {
			c.responded[to] = true
		}
		return err
	})
}

// fetch is call for a request to Compute Engine with a result.
func fetch[T any](ctx context.Context, c *client, action string, request func(context.Context) (*T, error)) (found *T, err error) {
	err = c.call(ctx, computeService, action, func(ctx context.Context) (err error) {
		found, err = request(ctx)
		return err
	})
	return found, err
}

// find is fetch for a resource that may not exist, and then returns nil.
func find[T any](ctx context.Context, c *client, action string, request func(context.Context) (*T, error)) (*T, error) {
	found, err := fetch(ctx, c, action, request)
	return found, ignoreNotFound(err)
}

// eachPage calls read with "", and then with each page token that it returns. A call that fails is repeated with the same token.
func (c *client) eachPage(ctx context.Context, action string, read func(ctx context.Context, token string) (next string, _ error)) error {
	for token := ""; ; {
		var next string
		err := c.call(ctx, computeService, action, func(ctx context.Context) (err error) {
			next, err = read(ctx, token)
			return err
		})
		if err != nil || next == "" {
			return err
		}
		token = next
	}
}
