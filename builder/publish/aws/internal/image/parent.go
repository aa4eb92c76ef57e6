package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ebs"
	ebstypes "github.com/aws/aws-sdk-go-v2/service/ebs/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

// Parent is the parent as the options give it. The zero value is none.
type Parent struct {
	ID string
	// Path, if set, is the file from which the parent was published, and Disk is its padded disk.
	Path string
	Disk format.Disk
}

// parentSnapshot is the snapshot on which an incremental upload builds.
type parentSnapshot struct {
	*region
	id     string
	blocks int32
	// key is the ARN of the key that a child inherits, if the parent is encrypted.
	key string
	// disk, if set, holds the same bytes as the snapshot.
	disk *format.Disk
}

// resolveParent returns nil if there is no parent, or if its child could not be the snapshot that was asked for.
func (t *target) resolveParent(ctx context.Context, source Parent, sizeGiB int32) (*parentSnapshot, error) {
	if source.ID == "" {
		return nil, nil
	}
	s, err := t.findParent(ctx, source.ID)
	if err != nil {
		return nil, err
	}
	mismatch := t.checkEncryption(s)
	if value(s.VolumeSize) > sizeGiB {
		mismatch = errors.New("it is larger than the image, and a snapshot cannot shrink")
	}
	if mismatch != nil {
		t.Log.Warn("uploading the whole disk, since the parent does not fit", "parent", source.ID, "reason", mismatch)
		return nil, nil
	}
	p := &parentSnapshot{region: t.region, id: value(s.SnapshotId), blocks: value(s.VolumeSize) * (gib / blockSize), key: value(s.KmsKeyId)}
	if source.Path == "" {
		return p, nil
	}
	want := client.TagValue(s.Tags, publish.DigestTag)
	if want == "" {
		return nil, fmt.Errorf("the parent %s has no tag %s to check a file against; leave out %s", source.ID, publish.DigestTag, source.Path)
	}
	digest, err := t.Digest(ctx, source.Disk)
	if err != nil {
		return nil, err
	}
	if digest != want {
		return nil, fmt.Errorf("%s (%.12s) is not the image from which the parent %s (%.12s) was published",
			source.Path, digest, source.ID, want)
	}
	p.disk = &source.Disk
	return p, nil
}

// findParent takes the ID of a complete snapshot, or of an AMI.
func (r *region) findParent(ctx context.Context, id string) (*types.Snapshot, error) {
	if client.AMIRule.MatchString(id) {
		image, err := r.ImageByID(ctx, id)
		if err != nil {
			return nil, err
		}
		if client.RootSnapshot(image) == "" {
			return nil, fmt.Errorf("the parent %s is not an AMI with a snapshot in %s", id, r.Name)
		}
		if client.IsMarked(image.Tags) {
			return nil, fmt.Errorf("the parent %s %s", id, client.BeingDeleted)
		}
		id = client.RootSnapshot(image)
	}
	s, err := r.SnapshotByID(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case s == nil:
		return nil, fmt.Errorf("the parent snapshot %s is not in %s, or not shared with this account", id, r.Name)
	case s.State != types.SnapshotStateCompleted:
		return nil, fmt.Errorf("the parent snapshot %s is not complete: its state is %s", id, s.State)
	case client.IsMarked(s.Tags):
		return nil, fmt.Errorf("the parent snapshot %s %s", id, client.BeingDeleted)
	}
	return s, nil
}

// A matcher is called with each block in order. The blockCheck that it returns, which
// may run concurrently with others, reports whether the parent already has that block.
type (
	matcher    func(index int32, data []byte, checksum string) blockCheck
	blockCheck func(context.Context) (same bool, err error)
)

func constantCheck(same bool, err error) blockCheck {
	return func(context.Context) (bool, error) { return same, err }
}

// matcher covers the blocks in [from, to). A block that the parent never had matches nothing, not even zeros.
func (p *parentSnapshot) matcher(ctx context.Context, from, to int32) (matcher, error) {
	if p == nil {
		return func(int32, []byte, string) blockCheck { return constantCheck(false, nil) }, nil
	}
	if p.disk != nil {
		return diskMatcher(*p.disk), nil
	}
	tokens, err := p.blockTokens(ctx, from, to)
	if err != nil {
		return nil, err
	}
	return func(index int32, _ []byte, checksum string) blockCheck {
		if tokens[index] == nil {
			return constantCheck(false, nil)
		}
		return func(ctx context.Context) (bool, error) {
			old, err := p.checksum(ctx, index, tokens[index])
			return old == checksum, err
		}
	}, nil
}

func diskMatcher(disk format.Disk) matcher {
	old := make([]byte, blockSize)
	return func(index int32, data []byte, _ string) blockCheck {
		if int64(index)*blockSize >= disk.Size {
			return constantCheck(false, nil)
		}
		err := readBlock(disk, index, old)
		return constantCheck(bytes.Equal(old, data), err)
	}
}

func (p *parentSnapshot) blockTokens(ctx context.Context, from, to int32) (map[int32]*string, error) {
	tokens := map[int32]*string{}
	if from >= p.blocks {
		return tokens, nil
	}
	in := &ebs.ListSnapshotBlocksInput{SnapshotId: &p.id, StartingBlockIndex: &from, MaxResults: new(int32(batchBlocks))}
	for {
		var out *ebs.ListSnapshotBlocksOutput
		err := p.Do(ctx, &client.Request{Action: "list the blocks of " + p.id, EBS: true}, func(ctx context.Context) (err error) {
			out, err = p.EBS.ListSnapshotBlocks(ctx, in)
			return err
		})
		if err != nil {
			return nil, err
		}
		last := from - 1
		for _, block := range out.Blocks {
			last = value(block.BlockIndex)
			tokens[last] = block.BlockToken
		}
		if value(out.NextToken) == "" || last >= to-1 {
			return tokens, nil
		}
		in.NextToken = out.NextToken
	}
}

// checksum requests a block and reads only the headers, since no listing has checksums.
func (p *parentSnapshot) checksum(ctx context.Context, index int32, token *string) (checksum string, err error) {
	err = p.Do(ctx, &client.Request{Action: fmt.Sprintf("read block %d of %s", index, p.id), EBS: true}, func(ctx context.Context) error {
		out, err := p.EBS.GetSnapshotBlock(ctx, &ebs.GetSnapshotBlockInput{SnapshotId: &p.id, BlockIndex: &index, BlockToken: token})
		if err != nil {
			return err
		}
		out.BlockData.Close()
		if out.ChecksumAlgorithm == ebstypes.ChecksumAlgorithmChecksumAlgorithmSha256 {
			checksum = value(out.Checksum)
		}
		return nil
	})
	return checksum, err
}
