package aws

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
)

const (
	noSnapshot = "InvalidSnapshot.NotFound"
	bySnapshot = "block-device-mapping.snapshot-id"
)

func (r *region) snapshots(ctx context.Context, in *ec2.DescribeSnapshotsInput) ([]types.Snapshot, error) {
	out, err := call(ctx, r, &request{action: "look for snapshots"}, r.ec2.DescribeSnapshots, in)
	return value(out).Snapshots, ignore(err, noSnapshot)
}

func (r *region) taggedSnapshots(ctx context.Context, key, v string) ([]types.Snapshot, error) {
	return r.snapshots(ctx, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: filter("tag:"+key, v)})
}

// snapshotByID gives nil if there is none.
func (r *region) snapshotByID(ctx context.Context, id string) (*types.Snapshot, error) {
	return first(r.snapshots(ctx, &ec2.DescribeSnapshotsInput{SnapshotIds: []string{id}}))
}

// ownSnapshot gives the ID of the one that this run made here, or nil.
func (r *region) ownSnapshot(ctx context.Context) (*string, error) {
	s, err := first(r.taggedSnapshots(ctx, runTag, r.run))
	return value(s).SnapshotId, err
}

// awaitSnapshot waits until a snapshot is complete.
func (r *region) awaitSnapshot(ctx context.Context, id string) (*types.Snapshot, error) {
	s, err := await(ctx, r, "the snapshot "+id, func() (*types.Snapshot, error) { return r.snapshotByID(ctx, id) },
		func(s *types.Snapshot) bool { return s.State != types.SnapshotStatePending })
	if err == nil && s.State != types.SnapshotStateCompleted {
		return nil, &publish.RefusedError{Action: "wait for the snapshot " + id + " in " + r.name, Code: string(s.State),
			Message: cmp.Or(value(s.StateMessage), "AWS gives no reason")}
	}
	return s, err
}

// deleteSnapshot leaves a snapshot on which another run has registered an AMI.
func (r *region) deleteSnapshot(ctx context.Context, id string) error {
	const inUse = "InvalidSnapshot.InUse"
	send := func(lag ...string) error {
		_, err := call(ctx, r, &request{action: "delete " + id, lag: lag}, r.ec2.DeleteSnapshot, &ec2.DeleteSnapshotInput{SnapshotId: &id})
		return ignore(err, noSnapshot)
	}
	if err := send(noSnapshot); !refused(err, inUse) {
		return err
	}
	users, err := r.ownImages(ctx, bySnapshot, id)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(users, func(i types.Image) bool { return !r.ours(i.Tags) }) {
		r.Log.Warn("not removed, since an AMI uses it", "id", id, "region", r.name)
		return nil
	}
	return send(inUse) // our own AMI was deregistered a moment ago
}

// snapshot returns a complete snapshot of the disk. Its undo is nil if it was there before.
func (p *publisher) snapshot(ctx context.Context, t *target) (*made, error) {
	earlier, err := t.taggedSnapshots(ctx, publish.DigestTag, p.digest)
	if err != nil {
		return nil, err
	}
	var usable string
	for _, s := range earlier {
		id := value(s.SnapshotId)
		switch {
		// An upload that was killed ends in this state. One that is pending may be a parallel run's.
		case s.State == types.SnapshotStateError && tagValue(s.Tags, runTag) != "":
			if p.Would("remove the failed snapshot %s in %s", id, t.name) {
				continue
			}
			if err := t.deleteSnapshot(ctx, id); err != nil {
				p.Log.Warn("an earlier run's failed snapshot stays", "error", err)
			}
		case s.State == types.SnapshotStateCompleted && s.StorageTier != types.StorageTierArchive &&
			int64(value(s.VolumeSize)) == p.sizeGiB() && value(s.Encrypted) == t.encrypt && t.suits(&s) == nil:
			usable = id
		}
	}
	if usable != "" {
		return &made{id: usable}, p.checkCopiesShareable(ctx, t.encrypt)
	}
	return p.upload(ctx, t)
}

func (p *publisher) sizeGiB() int64 { return (p.size + gib - 1) / gib }
