package family

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

// Promote points a parameter, by default the family's, at an image in each region that has it, and then makes its AMIs current.
func Promote(ctx context.Context, local *client.Region, imageID, parameter string) (*publish.Promotion, error) {
	r := &region{local}
	set, err := r.findPromotable(ctx, imageID)
	if err != nil {
		return nil, err
	}
	family := set[0].family()
	parameter = cmp.Or(parameter, defaultParameter(family))
	previous := make([]string, len(set))
	for i, p := range set {
		if previous[i], err = p.checkSuccession(ctx, parameter, set); err != nil {
			return nil, err
		}
	}
	// The local region is last, so that a second run still finds the previous image there.
	for i, p := range slices.Backward(set) {
		if previous[i] == p.imageID() || r.Would("point %s in %s at %s", parameter, p.Name, p.imageID()) {
			continue
		}
		if err := p.Adopt(ctx, p.imageID(), p.image.Tags); err != nil {
			return nil, err
		}
		if err := r.Task("promote in "+p.Name, func() error { return p.setParameter(ctx, parameter, p.imageID()) }); err != nil {
			return nil, err
		}
	}
	for _, p := range slices.Backward(set) {
		image, err := p.ImageByID(ctx, p.imageID())
		if err != nil {
			return nil, err
		}
		if image == nil || client.IsMarked(image.Tags) {
			return nil, fmt.Errorf("another run has begun to delete %s in %s, at which %s points: promote again, or promote another image",
				p.imageID(), p.Name, parameter)
		}
		if err := p.reveal(ctx, image); err != nil {
			return nil, err
		}
	}
	return &publish.Promotion{
		Cloud: client.CloudName, ID: imageID, Name: set[0].identity().name, Family: family,
		Latest: parameterAlias + parameter, Previous: previous[0], Plan: r.Plan(),
	}, nil
}

// findPromotable returns one replica for each region, or fails unless the image is nodebake's and is ready in all.
func (r *region) findPromotable(ctx context.Context, imageID string) (chosen replicaSet, err error) {
	isNamed := func(p replica) bool { return p.imageID() == imageID }
	sets, err := (&inventory{local: r}).find(ctx, isNamed)
	if err != nil {
		return nil, err
	}
	n := slices.IndexFunc(sets, func(s replicaSet) bool { return slices.ContainsFunc(s, isNamed) })
	if n < 0 {
		return nil, fmt.Errorf("%s is not an AMI that nodebake has published in this account, in %s", imageID, r.Name)
	}
	if sets[n].isMarked() {
		return nil, fmt.Errorf("%s %s", imageID, client.BeingDeleted)
	}
	for _, here := range byRegion(sets[n]) {
		i := slices.IndexFunc(here, isNamed)
		if i < 0 {
			i = max(0, slices.IndexFunc(here, replica.isAvailable))
		}
		p := here[i]
		if !p.isAvailable() {
			return nil, fmt.Errorf("%s in %s is not ready: its state is %s", p.id(), p.Name, p.image.State)
		}
		chosen = append(chosen, p)
	}
	return chosen, nil
}

// checkSuccession returns the ID that the parameter holds, or "", and fails unless the replica can take its place.
func (p replica) checkSuccession(ctx context.Context, name string, set replicaSet) (string, error) {
	parameter, err := p.parameter(ctx, name)
	if err != nil || parameter == nil {
		return "", err
	}
	if dataType := value(parameter.DataType); dataType != imageDataType {
		return "", fmt.Errorf("the parameter %s in %s has the data type %s, not %s; choose another", name, p.Name, dataType, imageDataType)
	}
	id := value(parameter.Value)
	if id == p.imageID() {
		return id, nil
	}
	current, err := p.ImageByID(ctx, id)
	if err != nil || current == nil {
		return id, err
	}
	if archOf(current) != archOf(p.image) {
		return "", fmt.Errorf("%s is for %s, but %s in %s points at %s, which is for %s; give each architecture a family of its own",
			p.imageID(), archOf(p.image), name, p.Name, id, archOf(current))
	}
	if p.imageID() != set[0].imageID() {
		return id, nil
	}
	for _, other := range client.RegionsOf(current) {
		if !slices.ContainsFunc(set, func(p replica) bool { return p.Name == other }) {
			p.Log.Warn("unlike the previous image, this one has no copy in a region, so the parameter there stays as it is", "region", other)
		}
	}
	return id, nil
}
