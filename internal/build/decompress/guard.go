package decompress

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/nodebake/nodebake/internal/limit"
)

const (
	// Beyond its first freeBytes, a stream may give maxRatio bytes for each that it takes. gzip cannot reach that.
	freeBytes = 1 << 30
	maxRatio  = 2000
	// maxWindow bounds zstd's memory.
	maxWindow = 512 << 20
)

var errBomb = fmt.Errorf(
	"it unpacks to more than %d times its size, which is the limit beyond %d GiB; if that is right, compress it with gzip",
	maxRatio, freeBytes>>30)

// countingReader counts what is read, which a decoder may do in the background.
type countingReader struct {
	io.Reader
	bytes atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

// guard fails a stream that expands too far.
type guard struct {
	io.ReadCloser
	in  *countingReader
	out int64
}

func (g *guard) Read(p []byte) (int, error) {
	n, err := g.ReadCloser.Read(p)
	g.out += int64(n)
	switch {
	case g.out > limit.Content:
		return 0, limit.ErrContent
	case g.out > freeBytes+maxRatio*g.in.bytes.Load():
		return 0, errBomb
	}
	return n, err
}
