package aws

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ebs"
	ebstypes "github.com/aws/aws-sdk-go-v2/service/ebs/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// parent is the snapshot on which an upload builds.
type parent struct {
	*region
	id     string
	blocks int32
	// key is the ARN of the key that it passes on, if it is encrypted.
	key string
	// file, if set, holds the same bytes as the snapshot.
	file *job.Image
}

// parent returns nil if there is none, or if it cannot give the snapshot that was asked for.
func (p *publisher) parent(ctx context.Context, t *target) (*parent, error) {
	if p.o.Parent == "" {
		return nil, nil
	}
	s, err := t.snapshotOf(ctx, p.o.Parent)
	if err != nil {
		return nil, err
	}
	unfit := t.suits(s)
	if int64(value(s.VolumeSize)) > p.sizeGiB() {
		unfit = errors.New("it is larger than the image, and a snapshot cannot shrink")
	}
	if unfit != nil {
		p.Log.Warn("uploading the whole disk, since the parent does not fit", "parent", p.o.Parent, "reason", unfit)
		return nil, nil
	}
	if p.parentFile != nil {
		want := tagValue(s.Tags, publish.DigestTag)
		if want == "" {
			return nil, fmt.Errorf("the parent %s has no tag %s, so no file can stand for it; leave out %s", p.o.Parent, publish.DigestTag, p.o.ParentImage)
		}
		digest, err := p.Digest(ctx, p.parentFile)
		if err != nil {
			return nil, err
		}
		if digest != want {
			return nil, fmt.Errorf("%s (%.12s) is not the image from which the parent %s (%.12s) was published", p.o.ParentImage, digest, p.o.Parent, want)
		}
	}
	return &parent{region: t.region, id: value(s.SnapshotId), blocks: value(s.VolumeSize) * (gib / blockSize), key: value(s.KmsKeyId), file: p.parentFile}, nil
}

// snapshotOf takes the ID of a complete snapshot, or of an AMI.
func (r *region) snapshotOf(ctx context.Context, id string) (*types.Snapshot, error) {
	if isID("ami", id) {
		image, err := r.imageByID(ctx, id)
		if err != nil {
			return nil, err
		}
		if image == nil || rootDisk(image).SnapshotId == nil {
			return nil, fmt.Errorf("the parent %s is not an AMI with a snapshot in %s", id, r.name)
		}
		id = *rootDisk(image).SnapshotId
	}
	s, err := r.snapshotByID(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case s == nil:
		return nil, fmt.Errorf("the parent snapshot %s is not in %s, or not shared with this account", id, r.name)
	case s.State != types.SnapshotStateCompleted:
		return nil, fmt.Errorf("the parent snapshot %s is not complete: its state is %s", id, s.State)
	}
	return s, nil
}

// A matcher is shown each block in order. The check that it returns, which may run
// beside others, tells whether the parent has that block already.
type (
	matcher func(index int32, data []byte, checksum string) check
	check   func(context.Context) (bool, error)
)

func known(same bool, err error) check {
	return func(context.Context) (bool, error) { return same, err }
}

// matcher serves the blocks from one index up to another. A block that the parent
// never had matches nothing, not even zeros.
func (p *parent) matcher(ctx context.Context, from, to int32) (matcher, error) {
	if p == nil {
		return func(int32, []byte, string) check { return known(false, nil) }, nil
	}
	if p.file != nil {
		old := make([]byte, blockSize)
		return func(index int32, data []byte, _ string) check {
			if int64(index)*blockSize >= p.file.Size {
				return known(false, nil)
			}
			err := readBlock(p.file, index, old)
			return known(bytes.Equal(old, data), err)
		}, nil
	}
	tokens, err := p.tokens(ctx, from, to)
	return func(index int32, _ []byte, checksum string) check {
		if tokens[index] == nil {
			return known(false, nil)
		}
		return func(ctx context.Context) (bool, error) {
			old, err := p.checksum(ctx, index, tokens[index])
			return old == checksum, err
		}
	}, err
}

func (p *parent) tokens(ctx context.Context, from, to int32) (map[int32]*string, error) {
	tokens := map[int32]*string{}
	if from >= p.blocks {
		return tokens, nil
	}
	in := &ebs.ListSnapshotBlocksInput{SnapshotId: &p.id, StartingBlockIndex: &from, MaxResults: new(int32(window))}
	for {
		var out *ebs.ListSnapshotBlocksOutput
		err := p.do(ctx, &request{action: "list the blocks of " + p.id, ebs: true}, func(ctx context.Context) (err error) {
			out, err = p.ebs.ListSnapshotBlocks(ctx, in)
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
		if in.NextToken = out.NextToken; value(in.NextToken) == "" || last >= to-1 {
			return tokens, nil
		}
	}
}

// checksum asks for a block and hangs up after the headers: no listing has checksums.
func (p *parent) checksum(ctx context.Context, index int32, token *string) (checksum string, err error) {
	err = p.do(ctx, &request{action: fmt.Sprintf("read block %d of %s", index, p.id), ebs: true}, func(ctx context.Context) error {
		out, err := p.ebs.GetSnapshotBlock(ctx, &ebs.GetSnapshotBlockInput{SnapshotId: &p.id, BlockIndex: &index, BlockToken: token})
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
