package aws

import (
	"cmp"
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/family"
	"github.com/nodebake/nodebake/builder/publish/internal/catalog"
)

// Catalog implements publish.Catalog for the AMIs that nodebake has published or copied to the
// account's region. An image's ID is that of its AMI there, and its copies elsewhere are part of it.
type Catalog struct {
	Account
	// SSMEndpoint replaces the URL of Systems Manager, as the account's endpoints do.
	SSMEndpoint string
	// Parameter is the SSM parameter that Promote writes, by default /nodebake/FAMILY/latest. For List
	// and Retire, an image is promoted if any parameter of the data type aws:ec2:image points at it.
	Parameter string
}

func (c Catalog) List(ctx context.Context, o publish.ListOptions) (*publish.Listing, error) {
	r, err := c.open(ctx, o.Common, c.SSMEndpoint)
	if err != nil {
		return nil, err
	}
	return catalog.List(ctx, client.CloudName, family.NewStore(r), o)
}

func (c Catalog) Retire(ctx context.Context, o publish.RetireOptions) (*publish.Retirement, error) {
	r, err := c.open(ctx, o.Common, c.SSMEndpoint)
	if err != nil {
		return nil, err
	}
	result, err := catalog.Retire(ctx, r.Job, client.CloudName, family.NewStore(r), o)
	return result, r.Finish(ctx, err)
}

// Promote points the parameter at the image in each region that has it. Only then does it make the
// AMIs current, so a run that may not write the parameter leaves a candidate as it was.
func (c Catalog) Promote(ctx context.Context, imageID string, o publish.Common) (*publish.Promotion, error) {
	if err := cmp.Or(client.AMIRule.Required("", "image", imageID), family.ValidateParameter(c.Parameter)); err != nil {
		return nil, err
	}
	r, err := c.open(ctx, o, c.SSMEndpoint)
	if err != nil {
		return nil, err
	}
	result, err := family.Promote(ctx, r, imageID, c.Parameter)
	return result, r.Finish(ctx, err)
}
