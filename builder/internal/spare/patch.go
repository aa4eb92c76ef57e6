// Package spare makes a rebuild cost what has changed, and not the disk's size.
// The raw disk that a build replaces stays in the cache, and the next build
// turns it into the new disk by writing only the blocks that differ. Nothing is
// assumed about what the spare holds, since all of it is compared.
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
	// window is how much is compared at a time. It fits a core's own cache.
	window = 256 << 10
	// grain is the least that is written.
	grain = 32 << 10
)

// Patcher takes the writes that were meant for an empty file. It is not safe for concurrent use.
type Patcher struct {
	file    *os.File
	size    int64
	old     []byte
	written []tree.Span
}

// NewPatcher gives a file its new size.
func NewPatcher(f *os.File, size int64) (*Patcher, error) {
	return &Patcher{file: f, size: size, old: make([]byte, window)}, f.Truncate(size)
}

// WriteAt implements io.WriterAt.
func (p *Patcher) WriteAt(data []byte, offset int64) (int, error) {
	if n := len(p.written) - 1; n >= 0 && p.written[n].Offset+p.written[n].Length == offset {
		p.written[n].Length += int64(len(data))
	} else if len(data) > 0 {
		p.written = append(p.written, tree.Span{Offset: offset, Length: int64(len(data))})
	}
	for part := range slices.Chunk(data, window) {
		old := p.old[:len(part)]
		if _, err := p.file.ReadAt(old, offset); err != nil {
			return 0, &cache.DamagedError{File: p.file.Name(), Err: err}
		}
		for start := 0; start < len(part); start += grain {
			end := start
			for end < len(part) && !bytes.HasPrefix(old[end:], part[end:min(end+grain, len(part))]) {
				end = min(end+grain, len(part))
			}
			if _, err := p.file.WriteAt(part[start:end], offset+int64(start)); err != nil {
				return 0, err
			}
			start = end
		}
		offset += int64(len(part))
	}
	return len(data), nil
}

// Finish turns all that was not written into zeros.
func (p *Patcher) Finish(ctx context.Context) error {
	_, err := p.ReadBack(ctx, 0, p.size)
	return err
}

// ReadBack finishes a range of the file, which can then be read there.
func (p *Patcher) ReadBack(ctx context.Context, offset, size int64) (*os.File, error) {
	slices.SortFunc(p.written, func(a, b tree.Span) int { return cmp.Compare(a.Offset, b.Offset) })
	at, end := offset, offset+size
	for _, s := range append(p.written, tree.Span{Offset: end}) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err := p.blank(at, min(s.Offset, end)-at); err != nil {
			return nil, err
		}
		at = max(at, s.Offset+s.Length)
	}
	p.written = append(p.written, tree.Span{Offset: offset, Length: size})
	return p.file, nil
}

func (p *Patcher) blank(offset, length int64) error {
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
