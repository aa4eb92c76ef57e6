package image

import (
	"bytes"
	"cmp"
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

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

const (
	blockSize     = 512 << 10
	uploadWorkers = client.MaxParallel
	// batchBlocks is how many blocks' checksums and tokens are held at a time.
	batchBlocks = 2048
)

// uploadSnapshot writes the disk to a new snapshot, and returns that with the number of bytes sent.
func (a *ami) uploadSnapshot(ctx context.Context, t *target, source Parent, share sharing) (*client.Resource, int64, error) {
	base, err := t.resolveParent(ctx, source, a.snapshotGiB())
	if err != nil {
		return nil, 0, err
	}
	snapshot := &client.Resource{Kind: "the snapshot", Name: "of " + a.name, Find: t.runSnapshot, Remove: t.DeleteSnapshot}
	what := fmt.Sprintf("%d GiB", a.snapshotGiB())
	if base != nil {
		what = "the blocks that differ from " + base.id
	}
	if t.Would("upload %s to a new snapshot in %s", what, t.Name) {
		return snapshot, 0, share.predict(ctx, base)
	}
	key, err := a.startSnapshot(ctx, t, snapshot, base)
	if err != nil {
		return nil, 0, err
	}
	if err := share.check(ctx, key); err != nil {
		return nil, 0, err
	}
	w := &snapshotWriter{region: t.region, id: snapshot.ID, parent: base, aggregate: sha256.New()}
	err = t.Transfer("upload", a.Disk.Size, func(advance func(int64)) error {
		blocks := int32(a.Disk.Size / blockSize)
		for from := int32(0); from < blocks; from += batchBlocks {
			if err := w.writeBatch(ctx, a.Disk, from, min(from+batchBlocks, blocks), advance); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	return snapshot, int64(w.written) * blockSize, t.Task("complete the snapshot", func() error { return w.complete(ctx) })
}

// startSnapshot returns the ARN of the key with which AWS encrypts the snapshot, if it does.
func (a *ami) startSnapshot(ctx context.Context, t *target, snapshot *client.Resource, base *parentSnapshot) (key string, err error) {
	in := &ebs.StartSnapshotInput{
		VolumeSize:  new(int64(a.snapshotGiB())),
		Description: &a.name,
		ClientToken: t.ClientToken("snapshot"),
		// AWS fails the snapshot after this many idle minutes: soon if the run is killed, but not while it retries.
		Timeout: new(int32(min(10+t.RetryFor/time.Minute, 4320))),
	}
	if base != nil { // the snapshot inherits its encryption, and AWS rejects a request with both
		in.ParentSnapshotId = &base.id
	} else {
		in.Encrypted, in.KmsKeyArn = t.encrypted(), client.Optional(t.key)
	}
	for _, tag := range client.TagList(t.CreateTags(a.tags, a.name)) {
		if *tag.Value != "" { // only EC2 takes empty values, so ensureTags adds those
			in.Tags = append(in.Tags, ebstypes.Tag{Key: tag.Key, Value: tag.Value})
		}
	}
	err = t.Create(ctx, snapshot, &client.Request{Action: "start the snapshot", EBS: true}, func(ctx context.Context) (*string, error) {
		out, err := t.EBS.StartSnapshot(ctx, in)
		key = value(value(out).KmsKeyArn)
		return value(out).SnapshotId, err
	})
	return key, err
}

// snapshotWriter writes the blocks of a snapshot that has been started.
type snapshotWriter struct {
	*region
	id     string
	parent *parentSnapshot
	// aggregate is the LINEAR checksum: the SHA-256 of the written blocks' raw digests, in order.
	aggregate hash.Hash
	written   int32
}

// writeBatch writes those blocks in [from, to) that the parent does not have.
// Zeros are sent too: on an encrypted volume, a block that was never written reads as noise.
func (w *snapshotWriter) writeBatch(ctx context.Context, disk io.ReaderAt, from, to int32, advance func(int64)) error {
	match, err := w.parent.matcher(ctx, from, to)
	if err != nil {
		return err
	}
	sums := make([][]byte, to-from)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(uploadWorkers)
	err = readBlocks(ctx, disk, from, to, func(index int32, data, sum []byte) {
		checksum := base64.StdEncoding.EncodeToString(sum)
		inParent := match(index, data, checksum)
		group.Go(func() error {
			same, err := inParent(ctx)
			if err != nil {
				return err
			}
			if !same {
				if err := w.putBlock(ctx, index, data, checksum); err != nil {
					return err
				}
				sums[index-from] = sum
			}
			advance(blockSize)
			return nil
		})
	})
	if err := cmp.Or(group.Wait(), err); err != nil {
		return err
	}
	for _, sum := range sums {
		if sum != nil {
			w.aggregate.Write(sum)
			w.written++
		}
	}
	return nil
}

// readBlocks visits the blocks in [from, to) in order, which is fastest for a compressed file, each with its SHA-256.
// It never overwrites data that it has passed on: the transport may still read that after its request has failed.
func readBlocks(ctx context.Context, disk io.ReaderAt, from, to int32, visit func(index int32, data, sum []byte)) error {
	zeros, block := make([]byte, blockSize), make([]byte, blockSize)
	zerosSum := sha256.Sum256(zeros)
	for index := from; index < to; index++ {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := readBlock(disk, index, block); err != nil {
			return err
		}
		if bytes.Equal(block, zeros) {
			visit(index, zeros, zerosSum[:])
			continue
		}
		sum := sha256.Sum256(block)
		visit(index, block, sum[:])
		block = make([]byte, blockSize)
	}
	return nil
}

func readBlock(disk io.ReaderAt, index int32, block []byte) error {
	if n, err := disk.ReadAt(block, int64(index)*blockSize); n < len(block) {
		return fmt.Errorf("read block %d of the image: %w", index, err)
	}
	return nil
}

func (w *snapshotWriter) putBlock(ctx context.Context, index int32, data []byte, checksum string) error {
	q := &client.Request{
		Action: fmt.Sprintf("write block %d of %s", index, w.id), EBS: true, Block: true, StaleCodes: []string{client.EBSNotFound},
	}
	return w.Do(ctx, q, func(ctx context.Context) error {
		_, err := w.EBS.PutSnapshotBlock(ctx, &ebs.PutSnapshotBlockInput{
			SnapshotId:        &w.id,
			BlockIndex:        &index,
			BlockData:         bytes.NewReader(data),
			DataLength:        new(int32(blockSize)),
			Checksum:          &checksum,
			ChecksumAlgorithm: ebstypes.ChecksumAlgorithmChecksumAlgorithmSha256,
		})
		return err
	})
}

func (w *snapshotWriter) complete(ctx context.Context) error {
	in := &ebs.CompleteSnapshotInput{SnapshotId: &w.id, ChangedBlocksCount: &w.written}
	if w.written > 0 {
		in.Checksum = new(base64.StdEncoding.EncodeToString(w.aggregate.Sum(nil)))
		in.ChecksumAlgorithm = ebstypes.ChecksumAlgorithmChecksumAlgorithmSha256
		in.ChecksumAggregationMethod = ebstypes.ChecksumAggregationMethodChecksumAggregationLinear
	}
	q := &client.Request{Action: "complete " + w.id, EBS: true, StaleCodes: []string{client.EBSNotFound}}
	completeErr := w.Do(ctx, q, func(ctx context.Context) error {
		_, err := w.EBS.CompleteSnapshot(ctx, in)
		return err
	})
	// If an attempt that lost its response has completed the snapshot, AWS may reject the next. The snapshot's state decides.
	mayBeComplete := q.Ambiguous && client.HasCode(completeErr, "ValidationException")
	if completeErr != nil && !mayBeComplete {
		return completeErr
	}
	if _, err := w.waitForSnapshot(ctx, w.id); err != nil {
		return cmp.Or(completeErr, err)
	}
	return nil
}
