package gce

import (
	"cmp"
	"context"

	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/option"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/catalog"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const resourceManagerHost = "https://cloudresourcemanager.googleapis.com"

// Catalog implements publish.Catalog for the images of one project. "Latest" is the image family.
type Catalog struct {
	Account
	// Family is for Promote: an image that has no family joins this one, and an image of another is an error.
	Family string
	// UsedIn names further projects whose disks and instance templates may use the images.
	UsedIn []string
	// ResourceManagerEndpoint replaces https://cloudresourcemanager.googleapis.com, which has the project's IAM policy.
	ResourceManagerEndpoint string
}

var _ publish.Catalog = Catalog{}

func (c Catalog) List(ctx context.Context, o publish.ListOptions) (*publish.Listing, error) {
	s, err := c.open(ctx, o.Common, o.Family)
	if err != nil {
		return nil, err
	}
	listing, err := catalog.List(ctx, cloudName, s, o)
	return listing, s.Finish(ctx, err)
}

func (c Catalog) Retire(ctx context.Context, o publish.RetireOptions) (*publish.Retirement, error) {
	s, err := c.open(ctx, o.Common, o.Family)
	if err != nil {
		return nil, err
	}
	retirement, err := catalog.Retire(ctx, s.Job, cloudName, s, o)
	return retirement, s.Finish(ctx, err)
}

// Promote takes an image's name, which may follow projects/P/global/images/.
func (c Catalog) Promote(ctx context.Context, imageID string, o publish.Common) (*publish.Promotion, error) {
	if err := cmp.Or(imageRule.Required("", "image", imageID), c.validate(o, c.Family)); err != nil {
		return nil, err
	}
	project, isFamily, name := parseImageID(imageID)
	if isFamily {
		return nil, validate.Errorf("", "%s is a family: name one of its images", imageID)
	}
	if project != "" && c.Project != "" && project != c.Project {
		return nil, validate.Errorf("Project", "the image %s is not in the project %s", imageID, c.Project)
	}
	c.Project = cmp.Or(project, c.Project)
	client, err := connect(ctx, job.New(o), c.Account)
	if err != nil {
		return nil, err
	}
	promotion, err := client.promote(ctx, name, c.Family)
	return promotion, client.Finish(ctx, err)
}

func (c Catalog) validate(o publish.Common, family string) error {
	return cmp.Or(
		validate.Common(o),
		c.validateAccount(),
		validate.Endpoint("ResourceManagerEndpoint", "Resource Manager", c.ResourceManagerEndpoint, "http", "https"),
		nameRule.Optional("Family", "family", family),
		projectRule.Required("UsedIn", "project", c.UsedIn...),
	)
}

func (c Catalog) open(ctx context.Context, o publish.Common, family string) (*store, error) {
	if err := c.validate(o, family); err != nil {
		return nil, err
	}
	client, err := connect(ctx, job.New(o), c.Account)
	if err != nil {
		return nil, err
	}
	endpoint := apiURL(cmp.Or(c.ResourceManagerEndpoint, resourceManagerHost), "")
	manager, err := cloudresourcemanager.NewService(ctx, option.WithHTTPClient(client.http), option.WithEndpoint(endpoint))
	if err != nil {
		return nil, err
	}
	manager.UserAgent = userAgent
	return &store{client: client, manager: manager, usedIn: c.UsedIn, members: map[uint64][]string{}}, nil
}
