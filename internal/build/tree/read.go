package tree

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/nodebake/nodebake/internal/cache"
)

// readStep is how much is read and checked at a time. It fits in a core's L2 cache.
const readStep = 256 << 10

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeroBlock  [BlockSize]byte
)

// blockSum is the CRC-32C of a block. A short one is padded with zeros, as it is in the data file.
func blockSum(block []byte) uint32 {
	return crc32.Update(crc32.Checksum(block, castagnoli), castagnoli, zeroBlock[len(block):])
}

func appendSums(sums, content []byte) []byte {
	for block := range slices.Chunk(content, BlockSize) {
		sums = binary.LittleEndian.AppendUint32(sums, blockSum(block))
	}
	return sums
}

// Check compares what was read from File with its checksums. The bytes start at a block, offset bytes
// into the content, and end at a block or with the content.
func (d *Data) Check(content []byte, offset int64) error {
	if d.Sums == nil {
		return nil
	}
	sums := d.Sums[offset/BlockSize*crc32.Size:]
	for block := range slices.Chunk(content, BlockSize) {
		if blockSum(block) != binary.LittleEndian.Uint32(sums) {
			return d.corruptError(cache.ErrChecksum)
		}
		sums = sums[crc32.Size:]
	}
	return nil
}

// Matches reports whether r gives the content that d has the checksums of. The caller compares the sizes, and buf holds whole blocks.
func (d *Data) Matches(r io.Reader, buf []byte) (bool, error) {
	for sums := d.Sums; ; {
		n, err := ReadFull(r, buf)
		rest, same := bytes.CutPrefix(sums, appendSums(nil, buf[:n]))
		switch {
		case errors.Is(err, io.EOF):
			return same && len(rest) == 0, nil
		case err != nil || !same:
			return false, err
		}
		sums = rest
	}
}

// ReadError returns the error for a read of File that came up short.
func (d *Data) ReadError(err error) error {
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("it is shorter than when it was first read: %w", io.ErrUnexpectedEOF)
	}
	return d.corruptError(err)
}

// OpenFile opens File, for a reader that calls Check itself.
func (d *Data) OpenFile() (*os.File, error) {
	f, err := os.Open(d.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, d.corruptError(err)
	}
	return f, err
}

func (d *Data) corruptError(cause error) error {
	err := &cache.CorruptError{File: d.File, Err: cause}
	if d.cache != nil {
		d.cache.ReportCorruption(err)
	}
	return err
}

// Content is an open file of a tree. No read of it returns a byte that fails its checksum.
type Content interface {
	io.ReadCloser
	io.ReaderAt
}

type content struct {
	*io.SectionReader
	io.Closer
}

// Open reads a file's content.
func (e *Entry) Open() (Content, error) {
	if e.Type != File {
		return nil, fmt.Errorf("%s is a %s, not a file", e.Path, e.Type)
	}
	if e.Data.File == "" {
		return content{io.NewSectionReader(bytes.NewReader(e.Data.Bytes), 0, int64(len(e.Data.Bytes))), io.NopCloser(nil)}, nil
	}
	f, err := e.Data.OpenFile()
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", e.Path, err)
	}
	return content{io.NewSectionReader(&checkedReader{f, e.Data, e.Size}, 0, e.Size), f}, nil
}

// checkedReader reads ranges that lie inside the content.
type checkedReader struct {
	file *os.File
	data Data
	size int64
}

func (r *checkedReader) ReadAt(p []byte, offset int64) (int, error) {
	start, end := offset/BlockSize*BlockSize, min(wholeBlocks(offset+int64(len(p))), r.size)
	if end-start == int64(len(p)) {
		if err := r.readBlocks(p, start); err != nil {
			clear(p)
			return 0, err
		}
		return len(p), nil
	}
	blocks := make([]byte, end-start)
	if err := r.readBlocks(blocks, start); err != nil {
		return 0, err
	}
	return copy(p, blocks[offset-start:]), nil
}

func (r *checkedReader) readBlocks(p []byte, offset int64) error {
	if n, err := r.file.ReadAt(p, r.data.Offset+offset); n < len(p) {
		return r.data.ReadError(err)
	}
	return r.data.Check(p, offset)
}

func wholeBlocks(size int64) int64 { return (size + BlockSize - 1) / BlockSize * BlockSize }

// checkData reads all of a loaded tree's data, padding included.
// Its error is not reported to the cache, since nothing has used the tree.
func (t *Tree) checkData(ctx context.Context) error {
	buf := make([]byte, readStep)
	for i := range t.Entries {
		e := &t.Entries[i]
		if e.Data.File == "" {
			continue
		}
		if err := checkBlocks(ctx, e.Data, buf); err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	return context.Cause(ctx)
}

func checkBlocks(ctx context.Context, d Data, buf []byte) error {
	f, err := os.Open(d.File)
	if err != nil {
		return err
	}
	defer f.Close()
	d.cache = nil
	r := checkedReader{file: f, data: d}
	size := int64(len(d.Sums)) / crc32.Size * BlockSize
	for at := int64(0); at < size && ctx.Err() == nil; at += readStep {
		err := r.readBlocks(buf[:min(readStep, size-at)], at)
		if corrupt, ok := errors.AsType[*cache.CorruptError](err); ok {
			return corrupt.Err
		}
	}
	return nil
}
