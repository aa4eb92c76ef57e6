package aws

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/internal/spec/arch"
)

// replicaSet is one image in all its regions, the local one first.
type replicaSet []replica

// groupReplicas keeps their order. What is being deleted is a set of its own, so that
// its remains cannot take with them the same disk if that has been published again.
func groupReplicas(replicas []replica) (sets []replicaSet) {
	for _, p := range replicas {
		i := slices.IndexFunc(sets, func(s replicaSet) bool { return s[0].identity() == p.identity() && s.isMarked() == isMarked(p.tags()) })
		if i < 0 {
			sets = append(sets, replicaSet{p})
		} else {
			sets[i] = append(sets[i], p)
		}
	}
	return sets
}

func (s replicaSet) isMarked() bool { return isMarked(s[0].tags()) }

// byRegion returns the replicas of each region. Parallel runs that were killed can leave several in one.
func byRegion(replicas []replica) (groups [][]replica) {
	for _, p := range replicas {
		i := slices.IndexFunc(groups, func(g []replica) bool { return g[0].name == p.name })
		if i < 0 {
			groups = append(groups, []replica{p})
		} else {
			groups[i] = append(groups[i], p)
		}
	}
	return groups
}

// state is the set's state unless it is promoted.
func (s replicaSet) state() publish.State {
	has := func(test func(*types.Image) bool) bool {
		return slices.ContainsFunc(s, func(p replica) bool { return test(p.image) })
	}
	available := func(i *types.Image) bool { return i.State == types.ImageStateAvailable }
	switch {
	case s.isMarked():
		return publish.Deleting
	case has(isPending):
		return publish.Pending
	case has(func(i *types.Image) bool { return available(i) && !isCandidate(i) && !isDeprecated(i) }):
		return publish.Available
	case has(func(i *types.Image) bool { return available(i) && taggedState(i) == publish.Candidate }):
		return publish.Candidate
	case has(func(i *types.Image) bool { return available(i) || i.State == types.ImageStateDisabled }):
		return publish.Deprecated
	}
	return publish.Failed
}

func (p replica) created() (time.Time, error) {
	if p.image == nil {
		return value(p.snapshot.StartTime), nil
	}
	created, err := time.Parse(time.RFC3339, value(p.image.CreationDate))
	if err != nil {
		return created, fmt.Errorf("read the age of %s in %s: %w", p.id(), p.name, err)
	}
	return created, nil
}

// describe returns all that the replicas themselves say.
func (s replicaSet) describe() (publish.Image, error) {
	local := s[0]
	image := publish.Image{
		ID: local.id(), Name: local.identity().name, Family: local.family(), Digest: local.identity().digest,
		Version: tagValue(local.tags(), publish.VersionTag), Arch: archOf(local.image), State: s.state(),
	}
	for i, p := range s {
		created, err := p.created()
		if err != nil {
			return image, err
		}
		position := len(image.Regions)
		if i == 0 || created.Before(image.Created) { // the oldest is in the home region
			image.Created, position = created, 0
		}
		image.Regions = slices.Insert(image.Regions, position, publish.Region{Name: p.name, ID: p.imageID(), Snapshot: p.snapshotID()})
	}
	return image, nil
}

func archOf(image *types.Image) string {
	name := string(value(image).Architecture)
	for _, a := range arch.All {
		if a.AWS == name {
			return a.Name
		}
	}
	return name
}
