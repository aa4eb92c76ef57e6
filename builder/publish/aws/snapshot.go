package aws

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

func (r *region) snapshots(ctx context.Context, in *ec2.DescribeSnapshotsInput) ([]types.Snapshot, error) {
	in.MaxResults = maxResults(in.SnapshotIds)
	snapshots, err := allPages(func(token *string) ([]types.Snapshot, *string, error) {
		in.NextToken = token
		out, err := call(ctx, r, &request{action: "look for snapshots"}, r.ec2.DescribeSnapshots, in)
		return value(out).Snapshots, value(out).NextToken, err
	})
	return snapshots, ignore(err, snapshotNotFound)
}

func (r *region) taggedSnapshots(ctx context.Context, key, v string) ([]types.Snapshot, error) {
	return r.snapshots(ctx, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: tagFilter(key, v)})
}

// snapshotByID returns nil if there is none.
func (r *region) snapshotByID(ctx context.Context, id string) (*types.Snapshot, error) {
	return first(r.snapshots(ctx, &ec2.DescribeSnapshotsInput{SnapshotIds: []string{id}}))
}

// runSnapshot returns the ID of the snapshot that this run created here, or nil.
func (r *region) runSnapshot(ctx context.Context) (*string, error) {
	s, err := first(r.taggedSnapshots(ctx, job.RunTag, r.runID))
	return value(s).SnapshotId, err
}

// waitForSnapshot waits until a snapshot is complete.
func (r *region) waitForSnapshot(ctx context.Context, id string) (*types.Snapshot, error) {
	s, err := waitFor(ctx, r, "the snapshot "+id, func() (*types.Snapshot, error) { return r.snapshotByID(ctx, id) },
		func(s *types.Snapshot) bool { return s.State != types.SnapshotStatePending })
	if err != nil {
		return nil, err
	}
	if s.State != types.SnapshotStateCompleted {
		return nil, &publish.APIError{
			Action: "wait for the snapshot " + id + " in " + r.name, Code: string(s.State),
			Message: cmp.Or(value(s.StateMessage), "AWS gives no reason"),
		}
	}
	return s, nil
}

// deleteSnapshot keeps a snapshot on which another run has registered an AMI.
func (r *region) deleteSnapshot(ctx context.Context, id string) error {
	send := func(staleCode string) error {
		q := &request{action: "delete " + id, staleCodes: []string{staleCode}}
		_, err := call(ctx, r, q, r.ec2.DeleteSnapshot, &ec2.DeleteSnapshotInput{SnapshotId: &id})
		return ignore(err, snapshotNotFound)
	}
	if err := send(snapshotNotFound); !hasCode(err, snapshotInUse) {
		return err
	}
	users, err := r.imagesOn(ctx, id)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(users, func(i types.Image) bool { return !r.owns(i.Tags) && !isMarked(i.Tags) }) {
		r.Log.Warn("not removed, since an AMI uses it", "id", id, "region", r.name)
		return nil
	}
	return send(snapshotInUse) // its AMI was deregistered a moment ago
}
