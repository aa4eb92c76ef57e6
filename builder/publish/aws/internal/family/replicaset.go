package family

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/internal/spec/arch"
)

// replicaSet is one image in all its regions, the local one first.
type replicaSet []replica

// groupReplicas returns a set for each image. If its deletion has begun, what has been published since is another set.
func groupReplicas(replicas []replica) []replicaSet {
	until := map[identity]string{}
	for _, p := range replicas {
		m, _ := client.MarkOf(p.tags())
		until[p.identity()] = max(until[p.identity()], m.Until)
	}
	type key struct {
		identity
		deleting bool
	}
	return groupBy(replicas, func(p replica) key {
		last := until[p.identity()]
		return key{p.identity(), client.IsMarked(p.tags()) || last != "" && value(p.image.CreationDate) <= last}
	})
}

// byRegion returns the replicas of each region. Parallel runs that were killed can leave several of one image there.
func byRegion(replicas []replica) []replicaSet {
	return groupBy(replicas, func(p replica) string { return p.Name })
}

// groupBy keeps the order of the replicas.
func groupBy[K comparable](replicas []replica, key func(replica) K) (groups []replicaSet) {
	index := map[K]int{}
	for _, p := range replicas {
		k := key(p)
		if _, ok := index[k]; !ok {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], p)
	}
	return groups
}

func (s replicaSet) isMarked() bool {
	return slices.ContainsFunc(s, func(p replica) bool { return client.IsMarked(p.tags()) })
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
	case has(client.IsPending):
		return publish.Pending
	case has(func(i *types.Image) bool { return available(i) && !client.IsCandidate(i) && !client.IsDeprecated(i) }):
		return publish.Available
	case has(func(i *types.Image) bool { return available(i) && client.TaggedState(i) == publish.Candidate }):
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
		return created, fmt.Errorf("read the age of %s in %s: %w", p.id(), p.Name, err)
	}
	return created, nil
}

// describe returns all that the replicas themselves say.
func (s replicaSet) describe() (publish.Image, error) {
	local := s[0]
	image := publish.Image{
		ID: local.id(), Name: local.identity().name, Family: local.family(), Digest: local.identity().digest,
		Version: client.TagValue(local.tags(), publish.VersionTag), Arch: archOf(local.image), State: s.state(),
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
		image.Regions = slices.Insert(image.Regions, position, publish.Region{Name: p.Name, ID: p.imageID(), Snapshot: p.snapshotID()})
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
