package ext4

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"sort"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	batchSize = 1 << 20
	// copyStep is the most that is copied between two checks of the context.
	copyStep = 8 << 20
	// plainStep is how much is read and checked at a time. It fits in a core's L2 cache.
	plainStep = 256 << 10
)

// batch joins small writes that follow one another.
type batch struct {
	file io.WriterAt
	base int64
	at   int64
	data []byte
}

// put writes data at an offset from base, now or by the next flush.
func (b *batch) put(at int64, data []byte) error {
	end := b.at + int64(len(b.data))
	if len(b.data) == 0 || len(b.data) >= batchSize || at != end && at != roundUp(end, blockSize) {
		if err := b.flush(); err != nil {
			return err
		}
		b.at, end = at, at
	}
	b.data = append(append(b.data, make([]byte, at-end)...), data...)
	return nil
}

func (b *batch) flush() error {
	_, err := b.file.WriteAt(b.data, b.base+b.at)
	b.data = b.data[:0]
	return err
}

// piece is a range of a host's file, and its place in the file system.
type piece struct {
	path             string // in the image
	data             *tree.Data
	from, to, length int64
}

// copier copies and checks pieces, in one call where they are adjacent in both the source and the target.
type copier struct {
	to      io.WriterAt
	base    int64
	written func(int64)

	pending []piece
	source  *os.File
	plain   bool // the kernel does not copy from source
	buf     []byte
}

// add copies p, now or by the next flush.
func (c *copier) add(ctx context.Context, p piece) error {
	if len(c.pending) > 0 {
		// Only a cached tree has two files in one, and it pads each with zeros.
		last := c.pending[len(c.pending)-1]
		step := roundUp(last.length, blockSize)
		if p.data.File != last.data.File || p.from != last.from+step || p.to != last.to+step || p.to-c.pending[0].to >= copyStep {
			if err := c.flush(ctx); err != nil {
				return err
			}
		}
	}
	c.pending = append(c.pending, p)
	return nil
}

func (c *copier) flush(ctx context.Context) error {
	pieces := c.pending
	if len(pieces) == 0 {
		return nil
	}
	c.pending = c.pending[:0]
	first, last := pieces[0], pieces[len(pieces)-1]
	if err := c.open(first.data); err != nil {
		return fmt.Errorf("copy %s: %w", first.path, err)
	}
	for from, end := first.from, last.from+last.length; from < end; {
		if err := ctx.Err(); err != nil {
			return err
		}
		length := min(end-from, copyStep)
		if err := c.copy(pieces, from, c.base+first.to+from-first.from, length); err != nil {
			return err
		}
		// Report content without the padding.
		var content int64
		for _, p := range within(pieces, from, from+length) {
			content += min(p.from+p.length, from+length) - max(p.from, from)
		}
		c.written(content)
		from += length
	}
	return nil
}

// within returns the pieces that have bytes in [from, end).
func within(pieces []piece, from, end int64) []piece {
	pieces = pieces[sort.Search(len(pieces), func(i int) bool { return pieces[i].from+pieces[i].length > from }):]
	return pieces[:sort.Search(len(pieces), func(i int) bool { return pieces[i].from >= end })]
}

// copy copies a range of the pieces. What the kernel has copied, or shared, is read afterwards to be checked.
func (c *copier) copy(pieces []piece, from, to, length int64) error {
	// If the kernel fails for a reason other than lack of support, the plain copy reports that error.
	file, isFile := c.to.(*os.File)
	c.plain = c.plain || !isFile || kernelCopy(file, c.source, to, from, length) < length
	if c.buf == nil {
		c.buf = make([]byte, plainStep)
	}
	for done := int64(0); done < length; done += plainStep {
		buf := c.buf[:min(length-done, plainStep)]
		if err := c.read(pieces, buf, from+done); err != nil {
			return err
		}
		if !c.plain {
			continue
		}
		if _, err := c.to.WriteAt(buf, to+done); err != nil {
			return err
		}
	}
	return nil
}

// read fills buf from the source, and checks each piece in it together with its padding.
func (c *copier) read(pieces []piece, buf []byte, from int64) error {
	end := from + int64(len(buf))
	if n, err := c.source.ReadAt(buf, from); n < len(buf) {
		p := within(pieces, from+int64(n), math.MaxInt64)[0]
		return fmt.Errorf("copy %s: %w", p.path, p.data.ReadError(err))
	}
	for _, p := range within(pieces, from, end) {
		start, stop := max(p.from, from), min(p.from+roundUp(p.length, blockSize), end)
		if err := p.data.Check(buf[start-from:stop-from], start-p.data.Offset); err != nil {
			return fmt.Errorf("copy %s: %w", p.path, err)
		}
	}
	return nil
}

func (c *copier) open(data *tree.Data) (err error) {
	if c.source != nil && c.source.Name() == data.File {
		return nil
	}
	c.close()
	c.source, err = data.OpenFile()
	return err
}

func (c *copier) close() {
	if c.source != nil {
		c.source.Close()
	}
	c.source, c.plain = nil, false
}
