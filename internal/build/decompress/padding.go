package decompress

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
)

// When bsdtar writes to a pipe, it fills its last block with zeros after the compressed stream.
// The gzip and bzip2 commands ignore those, and their Go readers do not.

// gzipMembers reads one member of a gzip file after another.
type gzipMembers struct {
	*gzip.Reader
	in *bufio.Reader
}

func openGzip(in *bufio.Reader) (io.ReadCloser, error) {
	z, err := gzip.NewReader(in)
	if err != nil {
		return nil, err
	}
	z.Multistream(false)
	return gzipMembers{z, in}, nil
}

func (g gzipMembers) Read(p []byte) (int, error) {
	for {
		n, err := g.Reader.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if err := skipZeros(g.in); err != nil {
			return n, err
		}
		if err := g.Reset(g.in); err != nil {
			return n, err
		}
		g.Multistream(false)
		if n > 0 {
			return n, nil
		}
	}
}

// skipZeros returns io.EOF if nothing else is left.
func skipZeros(in *bufio.Reader) error {
	for {
		b, err := in.ReadByte()
		if err != nil {
			return err
		}
		if b != 0 {
			return in.UnreadByte()
		}
	}
}

// errAfterBzip2 is how the bzip2 reader reports bytes that follow a whole stream whose checksum is right.
const errAfterBzip2 = bzip2.StructuralError("bad magic value in continuation file")

type paddedBzip2 struct {
	streams io.Reader
	in      *bufio.Reader
	ended   bool
}

func openBzip2(in *bufio.Reader) (io.ReadCloser, error) {
	return io.NopCloser(&paddedBzip2{streams: bzip2.NewReader(in), in: in}), nil
}

func (b *paddedBzip2) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.streams.Read(p)
	if errors.Is(err, errAfterBzip2) && errors.Is(skipZeros(b.in), io.EOF) {
		b.ended = true
		return n, io.EOF
	}
	return n, err
}
