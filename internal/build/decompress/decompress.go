// Package decompress reads streams whatever their compression.
package decompress

import (
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

// NewReader detects gzip, zstd, xz, lzma and bzip2 by their first bytes, and passes
// anything else through. A stream that expands too far ends in an error. Closing the result does not close r.
func NewReader(r io.Reader) (io.ReadCloser, error) {
	in := &countingReader{Reader: r}
	decoder, err := newDecoder(in)
	if err != nil {
		return nil, err
	}
	return &guard{ReadCloser: decoder, in: in}, nil
}

// Lazy is NewReader for a caller that takes its errors from Read.
func Lazy(r io.Reader) io.ReadCloser {
	plain, err := NewReader(r)
	if err != nil {
		return io.NopCloser(errReader{err})
	}
	return plain
}

type errReader struct{ err error }

func (f errReader) Read([]byte) (int, error) { return 0, f.err }

// IsCompressed reports whether NewReader decodes a stream that starts with head, which should be 13 bytes or more.
func IsCompressed(head []byte) bool { return decoderFor(head) != nil }

func newDecoder(r io.Reader) (io.ReadCloser, error) {
	br := bufio.NewReaderSize(r, 1<<16)
	// A short or failed read shows again when the stream itself is read.
	head, _ := br.Peek(lzma.HeaderLen)
	if open := decoderFor(head); open != nil {
		return open(br)
	}
	return io.NopCloser(br), nil
}

func decoderFor(head []byte) func(*bufio.Reader) (io.ReadCloser, error) {
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		return openGzip
	case isZstd(head):
		return openZstd
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return openXZ
	case isLZMA(head):
		return openLZMA
	case len(head) > 4 && bytes.HasPrefix(head, []byte("BZh")) && bytes.HasPrefix(head[4:], []byte("1AY&SY")):
		return openBzip2
	}
	return nil
}

func openZstd(r *bufio.Reader) (io.ReadCloser, error) {
	z, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return z.IOReadCloser(), nil
}

func openXZ(r *bufio.Reader) (io.ReadCloser, error) {
	x, err := xz.NewReader(r)
	return io.NopCloser(x), err
}

func openLZMA(r *bufio.Reader) (io.ReadCloser, error) {
	x, err := lzma.ReaderConfig{DictCap: maxWindow}.NewReader(r)
	return io.NopCloser(x), err
}

// isLZMA recognises the default properties and a dictionary size, since the format has no magic number.
func isLZMA(head []byte) bool {
	return len(head) >= lzma.HeaderLen && bytes.HasPrefix(head, []byte("\x5d\x00\x00")) && lzma.ValidHeader(head[:lzma.HeaderLen])
}

// isZstd recognises ordinary frames and skippable ones (RFC 8878, section 3.1).
func isZstd(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) ||
		len(head) >= 4 && head[0]&0xf0 == 0x50 && bytes.HasPrefix(head[1:], []byte("\x2a\x4d\x18"))
}
