package image

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

func (r *region) taggedSnapshots(ctx context.Context, key, v string) ([]types.Snapshot, error) {
	return r.Snapshots(ctx, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: client.TagFilter(key, v)})
}

// runSnapshot returns the ID of the snapshot that this run created here, or nil.
func (r *region) runSnapshot(ctx context.Context) (*string, error) {
	s, err := client.First(r.taggedSnapshots(ctx, job.RunTag, r.RunID))
	return value(s).SnapshotId, err
}

// waitForSnapshot waits until a snapshot is complete.
func (r *region) waitForSnapshot(ctx context.Context, id string) (*types.Snapshot, error) {
	s, err := client.WaitFor(ctx, r.Region, "the snapshot "+id, func() (*types.Snapshot, error) { return r.SnapshotByID(ctx, id) },
		func(s *types.Snapshot) bool { return s.State != types.SnapshotStatePending })
	if err != nil {
		return nil, err
	}
	if s.State != types.SnapshotStateCompleted {
		return nil, &publish.APIError{
			Action: "wait for the snapshot " + id + " in " + r.Name, Code: string(s.State),
			Message: cmp.Or(value(s.StateMessage), "AWS gives no reason"),
		}
	}
	return s, nil
}
