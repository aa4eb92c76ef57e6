package family

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// replica is an image in one region: an AMI with its snapshot, or the snapshot that an interrupted deletion has left.
type replica struct {
	*region
	// Either may be nil.
	image    *types.Image
	snapshot *types.Snapshot
	// snapshotNeeded says that another AMI, which is not being deleted, uses the snapshot.
	snapshotNeeded bool
}

// identity is what the replicas of one image have in common.
type identity struct{ name, digest string }

func (p replica) imageID() string { return value(value(p.image).ImageId) }

func (p replica) snapshotID() string { return value(value(p.snapshot).SnapshotId) }

func (p replica) id() string { return cmp.Or(p.imageID(), p.snapshotID()) }

func (p replica) family() string { return client.FamilyOf(p.identity().name, p.tags()) }

func (p replica) isAvailable() bool { return value(p.image).State == types.ImageStateAvailable }

func (p replica) tags() []types.Tag {
	if p.image == nil {
		return p.snapshot.Tags
	}
	return p.image.Tags
}

func (p replica) identity() identity {
	m, _ := client.MarkOf(p.tags())
	return identity{cmp.Or(value(value(p.image).Name), m.Name), client.TagValue(p.tags(), publish.DigestTag)}
}

// errClosed is a region in which the caller may not even list AMIs.
var errClosed = errors.New("the region cannot be read")

// replicas returns what nodebake has published in a region, the oldest AMI first.
func (r *region) replicas(ctx context.Context) (replicas []replica, err error) {
	// Other people's AMIs are listed too, since they may use our snapshots.
	images, err := r.AccountImages(ctx, nil)
	if client.HasCode(err, client.Unauthorized, "AuthFailure", "OptInRequired") {
		return nil, fmt.Errorf("%w: %w", errClosed, err)
	}
	if err != nil {
		return nil, err
	}
	tagged := client.Filter("tag-key", publish.DigestTag)
	snapshots, err := r.Snapshots(ctx, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: tagged})
	if err != nil {
		return nil, err
	}
	users := map[string][]types.Image{}
	for _, image := range images {
		for _, m := range image.BlockDeviceMappings {
			id := value(value(m.Ebs).SnapshotId)
			users[id] = append(users[id], image)
		}
	}
	for _, image := range images {
		p := replica{region: r, image: &image, snapshot: ownSnapshot(&image, snapshots)}
		// CopyImage can copy an AMI's tags, but not its snapshot's. That tells someone else's copy from ours.
		// While a copy is pending there may be no snapshot to ask, so it counts, which only makes commands wait for it.
		undecided := client.IsPending(&image) && !client.IsMarked(image.Tags)
		if p.identity().digest == "" || p.snapshot == nil && !undecided {
			continue
		}
		p.snapshotNeeded = slices.ContainsFunc(users[p.snapshotID()], func(other types.Image) bool {
			return value(other.ImageId) != p.imageID() && !client.IsMarked(other.Tags)
		})
		replicas = append(replicas, p)
	}
	for _, s := range snapshots {
		taken := slices.ContainsFunc(replicas, func(p replica) bool { return p.snapshotID() == value(s.SnapshotId) })
		if client.IsMarked(s.Tags) && !taken && len(users[value(s.SnapshotId)]) == 0 {
			replicas = append(replicas, replica{region: r, snapshot: &s})
		}
	}
	return replicas, nil
}

// ownSnapshot returns an AMI's snapshot if that has the same digest, or nil. A copy that is not complete may not name its snapshot.
func ownSnapshot(image *types.Image, snapshots []types.Snapshot) *types.Snapshot {
	root, tags := client.RootSnapshot(image), client.TagMap(image.Tags)
	for _, s := range snapshots {
		isRoot := value(s.SnapshotId) == root ||
			root == "" && s.State != types.SnapshotStateCompleted && client.TagValue(s.Tags, job.RunTag) == tags[job.RunTag]
		if isRoot && client.TagValue(s.Tags, publish.DigestTag) == tags[publish.DigestTag] {
			return &s
		}
	}
	return nil
}

// inventory finds the images of one region, with their copies in the others.
type inventory struct {
	local *region
	// warned says that the user has been told of regions that cannot be searched.
	warned bool
}

// find returns the wanted images that the local region has.
func (v *inventory) find(ctx context.Context, wanted func(replica) bool) ([]replicaSet, error) {
	local, err := v.local.replicas(ctx)
	if err != nil {
		return nil, err
	}
	identities := map[identity]bool{}
	for _, p := range local {
		identities[p.identity()] = identities[p.identity()] || wanted(p)
	}
	unwanted := func(p replica) bool { return !identities[p.identity()] }
	found, searched := slices.DeleteFunc(local, unwanted), []string{v.local.Name}
	for {
		names := without(namedRegions(found), searched)
		if len(names) == 0 {
			break
		}
		more, closed, err := v.search(ctx, names)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if closed[name] != nil {
				return nil, fmt.Errorf("%s may have a copy, as the tag %s says, but %w", name, client.RegionsTag, closed[name])
			}
		}
		found, searched = append(found, slices.DeleteFunc(more, unwanted)...), append(searched, names...)
	}
	if slices.ContainsFunc(found, func(p replica) bool { return p.image != nil && client.RegionsOf(p.image) == nil }) {
		more, err := v.searchEverywhere(ctx, searched)
		if err != nil {
			return nil, err
		}
		found = append(found, slices.DeleteFunc(more, unwanted)...)
	}
	return slices.DeleteFunc(groupReplicas(found), func(s replicaSet) bool { return s[0].Name != v.local.Name }), nil
}

func namedRegions(replicas []replica) (names []string) {
	for _, p := range replicas {
		if p.image != nil {
			names = append(names, client.RegionsOf(p.image)...)
		}
	}
	return names
}

// without returns, sorted, each of names that is not among others.
func without(names, others []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(others, name) })
}

// search reads regions at once. closed has the error of each that denies the caller.
func (v *inventory) search(ctx context.Context, names []string) (found []replica, closed map[string]error, err error) {
	replicas, errs := make([][]replica, len(names)), make([]error, len(names))
	group, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		group.Go(func() error {
			r := &region{v.local.In(name)}
			replicas[i], errs[i] = r.replicas(ctx)
			if errors.Is(errs[i], errClosed) {
				return nil
			}
			return errs[i]
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	closed = map[string]error{}
	for i, name := range names {
		if errs[i] != nil {
			closed[name] = errs[i]
		}
	}
	return slices.Concat(replicas...), closed, nil
}

// searchEverywhere reads the account's other regions. Many organizations deny the ones that they do not use, so those
// are passed over. That harms no copy there: it does not depend on the others, and is not changed.
func (v *inventory) searchEverywhere(ctx context.Context, searched []string) ([]replica, error) {
	q := &client.Request{Action: "list the regions"}
	out, err := client.Call(ctx, v.local.Region, q, v.local.EC2.DescribeRegions, &ec2.DescribeRegionsInput{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, r := range out.Regions {
		if value(r.OptInStatus) != "not-opted-in" {
			names = append(names, value(r.RegionName))
		}
	}
	found, closed, err := v.search(ctx, without(names, searched))
	if len(closed) > 0 && !v.warned {
		v.warned = true
		v.local.Log.Warn("an AMI does not say where its copies are, and some regions cannot be searched",
			"regions", strings.Join(slices.Sorted(maps.Keys(closed)), " "))
	}
	return found, err
}
