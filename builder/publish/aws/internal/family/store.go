package family

import (
	"context"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/catalog"
)

// store implements catalog.Store.
type store struct {
	inventory
	// sets has the replicas of each image from the last call of Images, by its ID.
	sets map[string]replicaSet
}

// NewStore returns the images that have an AMI in a region.
func NewStore(local *client.Region) catalog.Store {
	return &store{inventory: inventory{local: &region{local}}}
}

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
