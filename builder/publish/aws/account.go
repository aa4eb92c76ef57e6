// Package aws publishes an image as an AMI, through the EBS direct APIs, and starts EC2 instances from it.
package aws

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ebs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go/logging"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// Account says where to work. Credentials come from the SDK's usual chain.
type Account struct {
	// Region defaults to that of the environment or the profile.
	Region string
	// Profile names one in the shared configuration files.
	Profile string
	// EC2Endpoint and EBSEndpoint replace the services' URLs. "{region}" in them stands for each region's name.
	EC2Endpoint, EBSEndpoint string
}

var regionForm = regexp.MustCompile(`^[a-z]{2,}(-[a-z]+)+-\d+$`)

func checkRegion(name string) error {
	if !regionForm.MatchString(name) {
		return job.Usagef("%q is not the name of a region, such as eu-west-1", name)
	}
	return nil
}

func endpointIn(endpoint, region string) string {
	return strings.ReplaceAll(endpoint, "{region}", region)
}

// session is one run's access to an account.
type session struct {
	*job.Job
	account Account
	config  sdk.Config
	// run is the value of runTag, and the stem of the run's idempotency tokens.
	run string
	// attemptLimit keeps a silent connection from hanging a run.
	attemptLimit time.Duration
	// renewable says that the SDK replaces the credentials when they expire.
	renewable bool
}

// newSession reads the SDK's configuration. It makes no request.
func newSession(ctx context.Context, j *job.Job, a Account) (*session, error) {
	for _, endpoint := range []string{a.EC2Endpoint, a.EBSEndpoint} {
		u, err := url.Parse(endpointIn(endpoint, "region"))
		if endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || safeurl.HasSecret(endpoint)) {
			return nil, job.Usagef("the endpoint %q is not an http or https URL with no user or query", safeurl.Redact(endpoint))
		}
	}
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = workers })
	c, err := config.LoadDefaultConfig(ctx, config.WithRegion(a.Region), config.WithSharedConfigProfile(a.Profile),
		config.WithHTTPClient(client), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, job.Usagef("read the AWS configuration: %v", err)
	}
	if c.Region == "" {
		return nil, job.Usagef("no region: give one, or set AWS_REGION")
	}
	return &session{Job: j, account: a, config: c, run: rand.Text(), attemptLimit: time.Minute}, checkRegion(c.Region)
}

// signIn fails early if there are no credentials, which a request would take for a fault that may pass.
func (s *session) signIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.attemptLimit)
	defer cancel()
	credentials, err := s.config.Credentials.Retrieve(ctx)
	if err != nil {
		return fmt.Errorf("find AWS credentials (set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY): %w", err)
	}
	s.renewable = credentials.CanExpire
	return nil
}

// region is a session's clients for one region.
type region struct {
	*session
	name string
	ec2  *ec2.Client
	ebs  *ebs.Client
	// These say that the endpoint has answered once, and so is not simply wrong.
	ec2Answered, ebsAnswered atomic.Bool
}

func (s *session) in(name string) *region {
	set := func(base **string, endpoint string) {
		if endpoint != "" {
			*base = new(endpointIn(endpoint, name))
		}
	}
	return &region{
		session: s,
		name:    name,
		ec2: ec2.NewFromConfig(s.config, func(o *ec2.Options) {
			o.Region, o.Retryer, o.RetryMaxAttempts = name, sdk.NopRetryer{}, 0
			set(&o.BaseEndpoint, s.account.EC2Endpoint)
		}),
		ebs: ebs.NewFromConfig(s.config, func(o *ebs.Options) {
			o.Region, o.Retryer, o.RetryMaxAttempts = name, sdk.NopRetryer{}, 0
			set(&o.BaseEndpoint, s.account.EBSEndpoint)
		}),
	}
}

// token is the idempotency token of the run's one request of that kind in this region.
func (r *region) token(kind string) *string { return new(r.run + "-" + kind) }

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
