package aws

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

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Account says where to work. Credentials come from the SDK's default chain.
type Account struct {
	// Region defaults to that of the environment or the profile.
	Region string
	// Profile names one in the shared configuration files.
	Profile string
	// EC2Endpoint and EBSEndpoint replace the services' URLs. "{region}" in them stands for each region's name.
	EC2Endpoint, EBSEndpoint string
}

func (a Account) validateAccount() error {
	return cmp.Or(
		regionRule.Optional("Region", "region", a.Region),
		validate.Endpoint("EC2Endpoint", "EC2", endpointIn(a.EC2Endpoint, "region"), "http", "https"),
		validate.Endpoint("EBSEndpoint", "EBS", endpointIn(a.EBSEndpoint, "region"), "http", "https"),
	)
}

func endpointIn(endpoint, region string) string {
	return strings.ReplaceAll(endpoint, "{region}", region)
}

// session is one run's access to an account.
type session struct {
	*job.Job
	account     Account
	ssmEndpoint string
	config      sdk.Config
	// runID is the value of job.RunTag, and the prefix of the run's idempotency tokens.
	runID string
	// attemptTimeout keeps a silent connection from hanging a run.
	attemptTimeout time.Duration
	// refreshable says that the SDK replaces the credentials when they expire.
	refreshable bool
}

// newSession loads the SDK's configuration. It makes no request.
func newSession(ctx context.Context, j *job.Job, a Account) (*session, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = uploadWorkers })
	c, err := config.LoadDefaultConfig(ctx, config.WithRegion(a.Region), config.WithSharedConfigProfile(a.Profile),
		config.WithHTTPClient(client), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, validate.Errorf("Profile", "load the AWS configuration: %v", err)
	}
	if c.Region == "" {
		return nil, validate.Errorf("Region", "no region: give one, or set AWS_REGION")
	}
	if err := regionRule.Required("Region", "region", c.Region); err != nil {
		return nil, err
	}
	return &session{Job: j, account: a, config: c, runID: rand.Text(), attemptTimeout: time.Minute}, nil
}

// loadCredentials fails early if there are none. A request would retry that error as if it were transient.
func (s *session) loadCredentials(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.attemptTimeout)
	defer cancel()
	credentials, err := s.config.Credentials.Retrieve(ctx)
	if err != nil {
		return fmt.Errorf("find AWS credentials (set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY): %w", err)
	}
	s.refreshable = credentials.CanExpire
	return nil
}

// open validates the settings, finds the credentials, and returns the account's own region. ssmEndpoint may be empty.
func (a Account) open(ctx context.Context, o publish.Common, ssmEndpoint string) (*region, error) {
	badEndpoint := validate.Endpoint("SSMEndpoint", "SSM", endpointIn(ssmEndpoint, "region"), "http", "https")
	if err := cmp.Or(a.validateAccount(), badEndpoint, validate.Common(o)); err != nil {
		return nil, err
	}
	s, err := newSession(ctx, job.New(o), a)
	if err != nil {
		return nil, err
	}
	s.ssmEndpoint = ssmEndpoint
	return s.region(s.config.Region), s.loadCredentials(ctx)
}

// region is a session's clients for one region.
type region struct {
	*session
	name string
	ec2  *ec2.Client
	ebs  *ebs.Client
	ssm  *ssm.Client
	// These say that the endpoint has responded once, so its URL is right.
	ec2Responded, ebsResponded, ssmResponded atomic.Bool
}

func (s *session) region(name string) *region {
	return &region{
		session: s,
		name:    name,
		ec2: ec2.NewFromConfig(s.config, func(o *ec2.Options) {
			o.Region, o.Retryer, o.RetryMaxAttempts = name, sdk.NopRetryer{}, 0
			o.BaseEndpoint = cmp.Or(optional(endpointIn(s.account.EC2Endpoint, name)), o.BaseEndpoint)
		}),
		ebs: ebs.NewFromConfig(s.config, func(o *ebs.Options) {
			o.Region, o.Retryer, o.RetryMaxAttempts = name, sdk.NopRetryer{}, 0
			o.BaseEndpoint = cmp.Or(optional(endpointIn(s.account.EBSEndpoint, name)), o.BaseEndpoint)
		}),
		ssm: ssm.NewFromConfig(s.config, func(o *ssm.Options) {
			o.Region, o.Retryer, o.RetryMaxAttempts = name, sdk.NopRetryer{}, 0
			o.BaseEndpoint = cmp.Or(optional(endpointIn(s.ssmEndpoint, name)), o.BaseEndpoint)
		}),
	}
}

// clientToken is the idempotency token of the run's one request of that kind in a region.
func (s *session) clientToken(kind string) *string { return new(s.runID + "-" + kind) }

// value is what p points to, or the zero value.
func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// optional is nil for the empty string.
func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
