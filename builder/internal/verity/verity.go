// Package verity builds and checks the hash tree with which Linux's dm-verity verifies each block that it reads.
// See Documentation/admin-guide/device-mapper/verity.rst.
//
// The tree has no salt: one would change all of it with each build, and the data is not secret.
package verity

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	blockSize = 4096
	perBlock  = blockSize / sha256.Size
	// stride is the data under one block of the tree.
	stride = perBlock * blockSize
)

// superblock is cryptsetup's, which lets veritysetup use the tree with nothing but the root hash.
type superblock struct {
	Signature                    [8]byte
	Version, HashType            uint32
	UUID                         [16]byte
	Algorithm                    [32]byte
	DataBlockSize, HashBlockSize uint32
	DataBlocks                   uint64
	SaltSize                     uint16
}

// Hash is a root hash.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// levels returns the size of each level of the tree, from the one over the data up.
func levels(dataSize int64) (sizes []int64) {
	for blocks := dataSize / blockSize; blocks > 1; {
		blocks = (blocks + perBlock - 1) / perBlock
		sizes = append(sizes, blocks*blockSize)
	}
	return sizes
}

// Size returns the length of what Tree returns.
func Size(dataSize int64) int64 {
	size := int64(blockSize)
	for _, level := range levels(dataSize) {
		size += level
	}
	return size
}

// Locate visits the ranges of the tree that Linux reads to verify a range of the data: the levels above the lowest, and its part of that.
func Locate(dataSize, offset, length int64, visit func(offset, length int64)) {
	lowest := Size(dataSize) - levels(dataSize)[0]
	first, last := offset/stride, (offset+length-1)/stride
	visit(0, lowest)
	visit(lowest+first*blockSize, (last-first+1)*blockSize)
}

// Tree returns the content of the hash partition for data, which is a multiple of 512 KiB long.
// It updates memo. The zero Memo caches nothing.
func Tree(ctx context.Context, data *io.SectionReader, memo *Memo) (tree []byte, root Hash, err error) {
	if data.Size() <= 0 || data.Size()%stride != 0 {
		return nil, root, fmt.Errorf("cannot hash %d bytes: want a multiple of %d", data.Size(), stride)
	}
	tree = make([]byte, Size(data.Size()))
	// The levels are stored from the top down.
	sizes := levels(data.Size())
	end := int64(len(tree)) - sizes[0]
	below := tree[end:]
	if err := hashData(ctx, below, data, memo); err != nil {
		return nil, root, err
	}
	for _, size := range sizes[1:] {
		level := tree[end-size : end]
		hashBlocks(level, below)
		below, end = level, end-size
	}
	root = sha256.Sum256(below)
	s := superblock{
		Version: 1, HashType: 1, UUID: [16]byte(root[:]),
		DataBlockSize: blockSize, HashBlockSize: blockSize, DataBlocks: uint64(data.Size() / blockSize),
	}
	copy(s.Signature[:], "verity")
	copy(s.Algorithm[:], "sha256")
	_, err = binary.Encode(tree, binary.LittleEndian, s)
	return tree, root, err
}

func hashData(ctx context.Context, to []byte, data *io.SectionReader, memo *Memo) error {
	memo.resize(data.Size() / stride)
	g, ctx := errgroup.WithContext(ctx)
	workers := int64(runtime.GOMAXPROCS(0))
	for worker := range workers {
		g.Go(func() error {
			part := make([]byte, stride)
			for i := worker; i < data.Size()/stride; i += workers {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if n, err := data.ReadAt(part, i*stride); n < stride {
					return fmt.Errorf("read the root to hash it: %w", err)
				}
				memo.hash(to[i*blockSize:], i, part)
			}
			return nil
		})
	}
	return g.Wait()
}

var (
	zeros    [blockSize]byte
	zerosSum = sha256.Sum256(zeros[:])
)

func hashBlocks(to, data []byte) {
	for block := range slices.Chunk(data, blockSize) {
		sum := zerosSum
		if !bytes.Equal(block, zeros[:]) {
			sum = sha256.Sum256(block)
		}
		to = to[copy(to, sum[:]):]
	}
}

// Check requires that data has the root hash want, and that the hash partition holds its tree followed by zeros.
func Check(ctx context.Context, data, hashes *io.SectionReader, want Hash) error {
	tree, root, err := Tree(ctx, data, &Memo{})
	if err != nil {
		return err
	}
	if size := hashes.Size(); size < int64(len(tree)) || size > int64(len(tree))+data.Size() {
		return fmt.Errorf("the hash partition has %d bytes, and the tree takes %d", size, len(tree))
	}
	stored := make([]byte, hashes.Size())
	if _, err := io.ReadFull(hashes, stored); err != nil {
		return fmt.Errorf("read the hash partition: %w", err)
	}
	if root == want {
		if at := firstDifference(append(tree, make([]byte, len(stored)-len(tree))...), stored); at >= 0 {
			return fmt.Errorf("the hash partition is corrupt at byte %d", at)
		}
		return nil
	}
	lowest := int64(len(tree)) - levels(data.Size())[0]
	if at := firstDifference(tree[lowest:], stored[lowest:]); at >= 0 {
		return fmt.Errorf("block %d of the root partition is not the one that was hashed", at/sha256.Size)
	}
	return fmt.Errorf("the root partition has the hash %s, and the UKI names %s", root, want)
}

// firstDifference returns -1 if b, which is at least as long, starts with a.
func firstDifference(a, b []byte) int {
	for i := range a {
		if a[i] != b[i] {
			return i
		}
	}
	return -1
}
