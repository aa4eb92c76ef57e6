package aws

import (
	"cmp"
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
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
		client.RegionRule.Optional("Region", "region", a.Region),
		validate.Endpoint("EC2Endpoint", "EC2", client.EndpointIn(a.EC2Endpoint, "region"), "http", "https"),
		validate.Endpoint("EBSEndpoint", "EBS", client.EndpointIn(a.EBSEndpoint, "region"), "http", "https"),
	)
}

func (a Account) newSession(ctx context.Context, o publish.Common, ssmEndpoint string) (*client.Session, error) {
	return client.NewSession(ctx, job.New(o), client.Account{
		Region: a.Region, Profile: a.Profile, EC2Endpoint: a.EC2Endpoint, EBSEndpoint: a.EBSEndpoint, SSMEndpoint: ssmEndpoint,
	})
}

// open validates the settings, finds the credentials, and returns the account's own region. ssmEndpoint may be empty.
func (a Account) open(ctx context.Context, o publish.Common, ssmEndpoint string) (*client.Region, error) {
	badEndpoint := validate.Endpoint("SSMEndpoint", "SSM", client.EndpointIn(ssmEndpoint, "region"), "http", "https")
	if err := cmp.Or(a.validateAccount(), badEndpoint, validate.Common(o)); err != nil {
		return nil, err
	}
	s, err := a.newSession(ctx, o, ssmEndpoint)
	if err != nil {
		return nil, err
	}
	return s.Home(), s.LoadCredentials(ctx)
}
