package tree

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"

	"github.com/nodebake/nodebake/internal/cache"
)

// minHole is the shortest run of zeros that becomes a hole. Shorter ones would
// only fragment ordinary binaries.
const minHole = 16 * BlockSize

// pack is the one file that holds a cached tree's data, each file's from the start of a block.
type pack struct {
	file  *os.File
	name  string // where the file will be once the tree is complete
	end   int64
	cache *cache.Cache
	buf   []byte
}

// build returns the tree that fill makes, with its content in the pack.
func (p *pack) build(fill func(*Builder) error) (*Tree, error) {
	b := NewBuilder()
	b.pack = p
	if err := fill(b); err != nil {
		return nil, err
	}
	if err := p.file.Truncate(p.end); err != nil {
		return nil, writeError(err)
	}
	return b.Tree(), nil
}

// add appends r, and notes its size, digest and place in e.
func (p *pack) add(e *Entry, r io.Reader) error {
	if p.buf == nil {
		p.buf = make([]byte, 256*BlockSize)
	}
	sum, holes, size := sha256.New(), holeFinder{}, int64(0)
	var sums []byte
	for {
		n, err := ReadFull(r, p.buf)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		chunk := p.buf[:n]
		if p.cache.SigningKey.In(chunk) {
			return p.cache.SigningKey.Found()
		}
		sum.Write(chunk)
		sums = appendSums(sums, chunk)
		if holes.scan(chunk, size) {
			if _, err := p.file.WriteAt(chunk, p.end+size); err != nil {
				return err
			}
		}
		size += int64(n)
		if err != nil {
			break
		}
	}
	holes.endRun()
	e.Size, e.SHA256, e.Data = size, [sha256.Size]byte(sum.Sum(nil)), Data{}
	if size > 0 {
		e.Data = Data{File: p.name, Offset: p.end, Holes: holes.found, Sums: sums, cache: p.cache}
	}
	p.end += wholeBlocks(size)
	return nil
}

// ReadFull is io.ReadFull, except that the end of r is always io.EOF, so that
// io.ErrUnexpectedEOF still means a truncated stream.
func ReadFull(r io.Reader, buf []byte) (n int, err error) {
	for n < len(buf) && err == nil {
		var got int
		got, err = r.Read(buf[n:])
		n += got
	}
	return n, err
}

// holeFinder finds holes from content alone, so that they do not depend on
// how the host's file system stored the source.
type holeFinder struct {
	found []Span
	run   Span
}

// scan takes the chunk at offset, and reports whether it holds anything but whole blocks of zeros.
func (h *holeFinder) scan(chunk []byte, offset int64) (hasData bool) {
	for i := 0; i < len(chunk); i += BlockSize {
		if !bytes.HasPrefix(chunk[i:], zeroBlock[:]) {
			hasData = true
			h.endRun()
			continue
		}
		if h.run.Length == 0 {
			h.run.Offset = offset + int64(i)
		}
		h.run.Length += BlockSize
	}
	return hasData
}

func (h *holeFinder) endRun() {
	if h.run.Length >= minHole {
		h.found = append(h.found, h.run)
	}
	h.run = Span{}
}
