package aws

import (
	"context"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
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
	return catalog.List(ctx, cloudName, newStore(r), o)
}

func (c Catalog) Retire(ctx context.Context, o publish.RetireOptions) (*publish.Retirement, error) {
	r, err := c.open(ctx, o.Common, c.SSMEndpoint)
	if err != nil {
		return nil, err
	}
	result, err := catalog.Retire(ctx, r.Job, cloudName, newStore(r), o)
	return result, r.Finish(ctx, err)
}

// store implements catalog.Store.
type store struct {
	inventory
	// sets has the replicas of each image from the last call of Images, by its ID.
	sets map[string]replicaSet
}

func newStore(local *region) *store { return &store{inventory: inventory{local: local}} }

func (s *store) Images(ctx context.Context, family string, withUsage bool) (images []publish.Image, err error) {
	sets, err := s.find(ctx, func(p replica) bool { return family == "" || p.family() == family })
	if err != nil {
		return nil, err
	}
	all := slices.Concat(sets...)
	promoted, err := findPromoted(ctx, all)
	if err != nil {
		return nil, err
	}
	var used, shared references
	if withUsage {
		if used, err = findUsers(ctx, all); err != nil {
			return nil, err
		}
		if shared, err = findShares(ctx, all); err != nil {
			return nil, err
		}
	}
	s.sets = map[string]replicaSet{}
	for _, set := range sets {
		image, err := set.describe()
		if err != nil {
			return nil, err
		}
		if len(promoted.to(set)) > 0 {
			image.State = publish.Promoted
		}
		image.UsedBy, image.SharedWith = used.to(set), shared.to(set)
		images, s.sets[image.ID] = append(images, image), set
	}
	return images, nil
}
