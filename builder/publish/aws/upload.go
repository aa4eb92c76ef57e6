package aws

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ebs"
	ebstypes "github.com/aws/aws-sdk-go-v2/service/ebs/types"
	"golang.org/x/sync/errgroup"
)

const (
	blockSize = 512 << 10
	workers   = 64
	// window is how many blocks' checksums and tokens are held at a time.
	window = 2048
)

// upload makes a snapshot of the disk.
func (p *publisher) upload(ctx context.Context, t *target) (*made, error) {
	base, err := p.parent(ctx, t)
	if err != nil {
		return nil, err
	}
	snapshot := &made{kind: "the snapshot", name: "of " + p.name, find: t.ownSnapshot, remove: t.deleteSnapshot}
	if base != nil && p.Would("upload the blocks that differ from %s to a new snapshot in %s", base.id, t.name) ||
		p.Would("upload %d GiB to a new snapshot in %s", p.sizeGiB(), t.name) {
		return snapshot, p.predictShareable(ctx, base)
	}
	key, err := p.start(ctx, t, snapshot, base)
	if err != nil {
		return nil, err
	}
	if err := p.checkShareable(ctx, key); err != nil {
		return nil, err
	}
	u := &upload{region: t.region, id: snapshot.id, disk: p.disk, parent: base, aggregate: sha256.New(), zeros: make([]byte, blockSize)}
	u.zeroSum = sha256.Sum256(u.zeros)
	err = p.Task("upload", p.size, func(advance func(int64)) error {
		for from, end := int32(0), int32(p.size/blockSize); from < end; from += window {
			if err := u.send(ctx, from, min(from+window, end), advance); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p.uploaded = int64(u.written) * blockSize
	return snapshot, p.Task("complete the snapshot", 0, func(func(int64)) error { return u.complete(ctx) })
}

// start returns the ARN of the key with which AWS encrypts the snapshot, if it does.
func (p *publisher) start(ctx context.Context, t *target, snapshot *made, base *parent) (key string, err error) {
	in := &ebs.StartSnapshotInput{
		VolumeSize:  new(p.sizeGiB()),
		Description: &p.name,
		ClientToken: t.token("snapshot"),
		// After so many idle minutes AWS gives the snapshot up: soon if we are killed, but not while we retry.
		Timeout: new(int32(min(10+p.RetryFor/time.Minute, 4320))),
	}
	if base != nil { // it passes its encryption on, and AWS refuses to be told both
		in.ParentSnapshotId = &base.id
	} else {
		in.Encrypted, in.KmsKeyArn = t.encrypted(), optional(t.key)
	}
	for _, tag := range tagList(p.birthTags()) {
		if *tag.Value != "" { // only EC2 takes empty values, so retag adds those
			in.Tags = append(in.Tags, ebstypes.Tag{Key: tag.Key, Value: tag.Value})
		}
	}
	err = t.create(ctx, snapshot, &request{action: "start the snapshot", ebs: true}, func(ctx context.Context) (*string, error) {
		out, err := t.ebs.StartSnapshot(ctx, in)
		key = value(value(out).KmsKeyArn)
		return value(out).SnapshotId, err
	})
	return key, err
}

// upload is a snapshot that is being written.
type upload struct {
	*region
	id      string
	disk    io.ReaderAt
	parent  *parent
	zeros   []byte
	zeroSum [sha256.Size]byte
	// aggregate is the LINEAR checksum: the SHA-256 of the written blocks' raw digests, in order.
	aggregate hash.Hash
	written   int32
}

// send writes those blocks from one index up to another that the parent does not have.
// Zeros are sent too: on an encrypted volume, a block that was never written reads as noise.
func (u *upload) send(ctx context.Context, from, to int32, advance func(int64)) error {
	same, err := u.parent.matcher(ctx, from, to)
	if err != nil {
		return err
	}
	sums := make([][]byte, to-from)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	block := make([]byte, blockSize)
	// The disk is read in order, which is the fast way for a compressed file.
	for index := from; index < to; index++ {
		if ctx.Err() != nil {
			group.Go(func() error { return context.Cause(ctx) })
			break
		}
		if err := readBlock(u.disk, index, block); err != nil {
			group.Go(func() error { return err })
			break
		}
		data, sum := u.zeros, u.zeroSum
		if !bytes.Equal(block, u.zeros) {
			// No buffer is used twice: the transport may still read one after its request has failed.
			data, sum, block = block, sha256.Sum256(block), make([]byte, blockSize)
		}
		checksum := base64.StdEncoding.EncodeToString(sum[:])
		check := same(index, data, checksum)
		group.Go(func() error {
			unchanged, err := check(ctx)
			if err == nil && !unchanged {
				sums[index-from], err = sum[:], u.put(ctx, index, data, checksum)
			}
			if err == nil {
				advance(blockSize)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, sum := range sums {
		if sum != nil {
			u.aggregate.Write(sum)
			u.written++
		}
	}
	return nil
}

func readBlock(disk io.ReaderAt, index int32, block []byte) error {
	if n, err := disk.ReadAt(block, int64(index)*blockSize); n < len(block) {
		return fmt.Errorf("read block %d of the image: %w", index, err)
	}
	return nil
}

// notYetKnown is what the EBS direct APIs may say of a snapshot that was just started.
const notYetKnown = "ResourceNotFoundException"

func (u *upload) put(ctx context.Context, index int32, data []byte, checksum string) error {
	q := &request{action: fmt.Sprintf("write block %d of %s", index, u.id), ebs: true, block: true, lag: []string{notYetKnown}}
	return u.do(ctx, q, func(ctx context.Context) error {
		_, err := u.ebs.PutSnapshotBlock(ctx, &ebs.PutSnapshotBlockInput{
			SnapshotId:        &u.id,
			BlockIndex:        &index,
			BlockData:         bytes.NewReader(data),
			DataLength:        new(int32(blockSize)),
			Checksum:          &checksum,
			ChecksumAlgorithm: ebstypes.ChecksumAlgorithmChecksumAlgorithmSha256,
		})
		return err
	})
}

func (u *upload) complete(ctx context.Context) error {
	in := &ebs.CompleteSnapshotInput{SnapshotId: &u.id, ChangedBlocksCount: &u.written}
	if u.written > 0 {
		in.Checksum = new(base64.StdEncoding.EncodeToString(u.aggregate.Sum(nil)))
		in.ChecksumAlgorithm = ebstypes.ChecksumAlgorithmChecksumAlgorithmSha256
		in.ChecksumAggregationMethod = ebstypes.ChecksumAggregationMethodChecksumAggregationLinear
	}
	q := &request{action: "complete " + u.id, ebs: true, lag: []string{notYetKnown}}
	err := u.do(ctx, q, func(ctx context.Context) error {
		_, err := u.ebs.CompleteSnapshot(ctx, in)
		return err
	})
	// If an attempt whose reply was lost has sealed the snapshot, the next may be refused. Its state tells.
	if err != nil && (!q.unsure || !refused(err, "ValidationException")) {
		return err
	}
	_, failure := u.awaitSnapshot(ctx, u.id)
	if failure != nil && err != nil {
		return err
	}
	return failure
}
