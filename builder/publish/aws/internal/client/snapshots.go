package client

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func (r *Region) Snapshots(ctx context.Context, in *ec2.DescribeSnapshotsInput) ([]types.Snapshot, error) {
	in.MaxResults = maxResults(in.SnapshotIds)
	snapshots, err := AllPages(func(token *string) ([]types.Snapshot, *string, error) {
		in.NextToken = token
		out, err := Call(ctx, r, &Request{Action: "look for snapshots"}, r.EC2.DescribeSnapshots, in)
		return Value(out).Snapshots, Value(out).NextToken, err
	})
	return snapshots, Ignore(err, SnapshotNotFound)
}

// SnapshotByID returns nil if there is none.
func (r *Region) SnapshotByID(ctx context.Context, id string) (*types.Snapshot, error) {
	return First(r.Snapshots(ctx, &ec2.DescribeSnapshotsInput{SnapshotIds: []string{id}}))
}

// DeleteSnapshot keeps a snapshot on which another run has registered an AMI.
func (r *Region) DeleteSnapshot(ctx context.Context, id string) error {
	send := func(staleCode string) error {
		q := &Request{Action: "delete " + id, StaleCodes: []string{staleCode}}
		_, err := Call(ctx, r, q, r.EC2.DeleteSnapshot, &ec2.DeleteSnapshotInput{SnapshotId: &id})
		return Ignore(err, SnapshotNotFound)
	}
	if err := send(SnapshotNotFound); !HasCode(err, snapshotInUse) {
		return err
	}
	users, err := r.ImagesOn(ctx, id)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(users, func(i types.Image) bool { return !r.Owns(i.Tags) && !IsMarked(i.Tags) }) {
		r.Log.Warn("not removed, since an AMI uses it", "id", id, "region", r.Name)
		return nil
	}
	return send(snapshotInUse) // its AMI was deregistered a moment ago
}
