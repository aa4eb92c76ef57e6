// Package client is what publishing, machines and families share on AWS: the session, requests and their retries, errors,
// lists of resources, and the tags that record whose a resource is and what state it is in.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ebs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/smithy-go/logging"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// MaxParallel is how many requests to one host can reuse their connections.
const MaxParallel = 64

// Account says where to work. An empty field has the SDK's default.
type Account struct {
	Region, Profile                       string
	EC2Endpoint, EBSEndpoint, SSMEndpoint string
}

// EndpointIn returns an endpoint's URL for one region.
func EndpointIn(endpoint, region string) string {
	return strings.ReplaceAll(endpoint, "{region}", region)
}

// Session is one run's access to an account.
type Session struct {
	*job.Job
	account Account
	config  sdk.Config
	// RunID is the value of job.RunTag, and the prefix of the run's idempotency tokens.
	RunID string
	// AttemptTimeout keeps a silent connection from hanging a run.
	AttemptTimeout time.Duration
	// refreshable says that the SDK replaces the credentials when they expire.
	refreshable bool
}

// NewSession loads the SDK's configuration. It makes no request.
func NewSession(ctx context.Context, j *job.Job, a Account) (*Session, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = MaxParallel })
	c, err := config.LoadDefaultConfig(ctx, config.WithRegion(a.Region), config.WithSharedConfigProfile(a.Profile),
		config.WithHTTPClient(client), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, validate.Errorf("Profile", "load the AWS configuration: %v", err)
	}
	if c.Region == "" {
		return nil, validate.Errorf("Region", "no region: give one, or set AWS_REGION")
	}
	if err := RegionRule.Required("Region", "region", c.Region); err != nil {
		return nil, err
	}
	return &Session{Job: j, account: a, config: c, RunID: rand.Text(), AttemptTimeout: time.Minute}, nil
}

// LoadCredentials fails early if there are none. A request would retry that error as if it were transient.
func (s *Session) LoadCredentials(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.AttemptTimeout)
	defer cancel()
	credentials, err := s.config.Credentials.Retrieve(ctx)
	if err != nil {
		return fmt.Errorf("find AWS credentials (set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY): %w", err)
	}
	s.refreshable = credentials.CanExpire
	return nil
}

// Region is a session's clients for one region.
type Region struct {
	*Session
	Name string
	EC2  *ec2.Client
	EBS  *ebs.Client
	SSM  *ssm.Client
	// These say that the endpoint has responded once, so its URL is right.
	ec2Responded, ebsResponded, ssmResponded atomic.Bool
}

// Home returns the clients for the account's own region.
func (s *Session) Home() *Region { return s.In(s.config.Region) }

// In returns the clients for a region.
func (s *Session) In(name string) *Region {
	return &Region{
		Session: s,
		Name:    name,
		EC2: ec2.NewFromConfig(s.config, func(o *ec2.Options) {
			o.Region, o.Retryer, o.RetryMaxAttempts = name, sdk.NopRetryer{}, 0
			o.BaseEndpoint = cmp.Or(Optional(EndpointIn(s.account.EC2Endpoint, name)), o.BaseEndpoint)
		}),
		EBS: ebs.NewFromConfig(s.config, func(o *ebs.Options) {
			o.Region, o.Retryer, o.RetryMaxAttempts = name, sdk.NopRetryer{}, 0
			o.BaseEndpoint = cmp.Or(Optional(EndpointIn(s.account.EBSEndpoint, name)), o.BaseEndpoint)
		}),
		SSM: ssm.NewFromConfig(s.config, func(o *ssm.Options) {
			o.Region, o.Retryer, o.RetryMaxAttempts = name, sdk.NopRetryer{}, 0
			o.BaseEndpoint = cmp.Or(Optional(EndpointIn(s.account.SSMEndpoint, name)), o.BaseEndpoint)
		}),
	}
}

// ClientToken is the idempotency token of the run's one request of that kind in a region.
func (s *Session) ClientToken(kind string) *string { return new(s.RunID + "-" + kind) }

// Value is what p points to, or the zero value.
func Value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// Optional is nil for the empty string.
func Optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
