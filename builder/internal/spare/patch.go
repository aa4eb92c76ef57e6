// Package spare makes the cost of a rebuild depend on what changed, not on the disk's size. The raw disk that a build
// replaces is kept in the cache as the spare. The next build reuses it, and rewrites only the blocks that differ.
// Every byte of the spare is compared, so its content does not need to be trusted.
package spare

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

const (
	// window is how much is compared at a time. It fits in a CPU core's cache.
	window = 256 << 10
	// grain is the smallest write.
	grain = 32 << 10
)

// Patcher accepts writes that are meant for an empty file, and applies them to one that has other content.
// It is not safe for concurrent use.
type Patcher struct {
	file    *os.File
	size    int64
	old     []byte
	written []tree.Span
}

// NewPatcher resizes f to size.
func NewPatcher(f *os.File, size int64) (*Patcher, error) {
	return &Patcher{file: f, size: size, old: make([]byte, window)}, f.Truncate(size)
}

// WriteAt implements io.WriterAt.
func (p *Patcher) WriteAt(data []byte, offset int64) (int, error) {
	for part := range slices.Chunk(data, window) {
		p.written = tree.AppendSpan(p.written, offset, int64(len(part)))
		if err := p.patch(part, offset); err != nil {
			return 0, err
		}
		offset += int64(len(part))
	}
	return len(data), nil
}

// patch writes the grains of data that differ from the file. data is at most a window long.
func (p *Patcher) patch(data []byte, offset int64) error {
	old := p.old[:len(data)]
	if _, err := p.file.ReadAt(old, offset); err != nil {
		return &cache.CorruptError{File: p.file.Name(), Err: err}
	}
	for start := 0; start < len(data); start += grain {
		end := start
		for end < len(data) && !bytes.HasPrefix(old[end:], data[end:min(end+grain, len(data))]) {
			end = min(end+grain, len(data))
		}
		if _, err := p.file.WriteAt(data[start:end], offset+int64(start)); err != nil {
			return err
		}
		start = end
	}
	return nil
}

// Finish zeroes everything that was not written.
func (p *Patcher) Finish(ctx context.Context) error {
	_, err := p.ReadBack(ctx, 0, p.size)
	return err
}

// ReadBack is Finish for one range, which can then be read from the returned file.
func (p *Patcher) ReadBack(ctx context.Context, offset, size int64) (*os.File, error) {
	slices.SortFunc(p.written, func(a, b tree.Span) int { return cmp.Compare(a.Offset, b.Offset) })
	at, end := offset, offset+size
	for _, s := range append(p.written, tree.Span{Offset: end}) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err := p.zero(at, min(s.Offset, end)-at); err != nil {
			return nil, err
		}
		at = max(at, s.Offset+s.Length)
	}
	p.written = append(p.written, tree.Span{Offset: offset, Length: size})
	return p.file, nil
}

func (p *Patcher) zero(offset, length int64) error {
	if length <= 0 {
		return nil
	}
	// Most gaps are the ends of blocks, which punching would write again.
	if length < tree.BlockSize {
		old := p.old[:length]
		if _, err := p.file.ReadAt(old, offset); err != nil || bytes.Count(old, []byte{0}) == len(old) {
			return err
		}
	}
	return punch(p.file, offset, length)
}
