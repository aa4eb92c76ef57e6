package gce

import (
	"cmp"
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/family"
	"github.com/nodebake/nodebake/builder/publish/internal/catalog"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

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
	session, store, err := c.open(ctx, o.Common, o.Family)
	if err != nil {
		return nil, err
	}
	listing, err := catalog.List(ctx, client.CloudName, store, o)
	return listing, session.Finish(ctx, err)
}

func (c Catalog) Retire(ctx context.Context, o publish.RetireOptions) (*publish.Retirement, error) {
	session, store, err := c.open(ctx, o.Common, o.Family)
	if err != nil {
		return nil, err
	}
	retirement, err := catalog.Retire(ctx, session.Job, client.CloudName, store, o)
	return retirement, session.Finish(ctx, err)
}

// Promote takes an image's name, which may follow projects/P/global/images/.
func (c Catalog) Promote(ctx context.Context, imageID string, o publish.Common) (*publish.Promotion, error) {
	if err := cmp.Or(client.ImageRule.Required("", "image", imageID), c.validate(o, c.Family)); err != nil {
		return nil, err
	}
	project, isFamily, name := client.ParseImageID(imageID)
	if isFamily {
		return nil, validate.Errorf("", "%s is a family: name one of its images", imageID)
	}
	if project != "" && c.Project != "" && project != c.Project {
		return nil, validate.Errorf("Project", "the image %s is not in the project %s", imageID, c.Project)
	}
	c.Project = cmp.Or(project, c.Project)
	session, err := c.connect(ctx, o)
	if err != nil {
		return nil, err
	}
	promotion, err := family.Promote(ctx, session, name, c.Family)
	return promotion, session.Finish(ctx, err)
}

func (c Catalog) validate(o publish.Common, familyName string) error {
	return cmp.Or(
		validate.Common(o),
		c.validateAccount(),
		validate.Endpoint("ResourceManagerEndpoint", "Resource Manager", c.ResourceManagerEndpoint, "http", "https"),
		nameRule.Optional("Family", "family", familyName),
		client.ProjectRule.Required("UsedIn", "project", c.UsedIn...),
	)
}

func (c Catalog) open(ctx context.Context, o publish.Common, familyName string) (*client.Client, catalog.Store, error) {
	if err := c.validate(o, familyName); err != nil {
		return nil, nil, err
	}
	session, err := c.connect(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	manager, err := session.NewResourceManager(ctx, c.ResourceManagerEndpoint)
	if err != nil {
		return nil, nil, err
	}
	return session, family.NewStore(session, manager, c.UsedIn), nil
}
