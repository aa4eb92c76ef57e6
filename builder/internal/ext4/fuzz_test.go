package ext4_test

import (
	"encoding/binary"
	"errors"
	"io"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// patched is an image with some bits flipped.
type patched struct {
	io.ReaderAt
	flips map[int64]byte
}

func (p patched) ReadAt(b []byte, offset int64) (int, error) {
	n, err := p.ReaderAt.ReadAt(b, offset)
	for at, bits := range p.flips {
		if at >= offset && at < offset+int64(n) {
			b[at-offset] ^= bits
		}
	}
	return n, err
}

// watched notes what is read of an image, which is where corruption can matter.
type watched struct {
	io.ReaderAt
	seen  map[tree.Span]bool
	spans []tree.Span
}

func (w *watched) ReadAt(b []byte, offset int64) (int, error) {
	if s := (tree.Span{Offset: offset, Length: int64(len(b))}); !w.seen[s] {
		w.seen[s], w.spans = true, append(w.spans, s)
	}
	return w.ReaderAt.ReadAt(b, offset)
}

// FuzzReader corrupts images in the places that the reader looks at. Most have
// their checksums turned off, so that the corruption gets past them.
func FuzzReader(f *testing.F) {
	const roCompat, metadataCsum = 1024 + 0x65, 0x04
	summed := everyStructure(f)
	indirect, _ := mke2fs(f, mib, "-t ext2 -b 1024 -N 200")
	var images []*watched
	for _, r := range []io.ReaderAt{summed, patched{summed, map[int64]byte{roCompat: metadataCsum}}, indirect} {
		w := &watched{ReaderAt: r, seen: map[tree.Span]bool{}}
		check(f, openAndRead(f.Context(), w))
		images = append(images, w)
	}
	r := seeded(1)
	for i := range 600 {
		f.Add(uint8(i), noise(r, 5*(1+r.IntN(8))))
	}
	f.Fuzz(func(t *testing.T, which uint8, flips []byte) {
		image := images[int(which)%len(images)]
		p := patched{image.ReaderAt, map[int64]byte{}}
		for ; len(flips) >= 5; flips = flips[5:] {
			span := image.spans[int(binary.LittleEndian.Uint16(flips))%len(image.spans)]
			// Structures mostly start their blocks, so favour small offsets.
			at := binary.LittleEndian.Uint16(flips[2:])
			p.flips[span.Offset+int64(at&0xfff>>(at>>13))%span.Length] = flips[4]
		}
		fsys, err := ext4.Open(p)
		if err != nil {
			return
		}
		if used := fsys.Used(); used < 0 || used > fsys.Size() {
			t.Errorf("%d of %d bytes are used", used, fsys.Size())
		}
		_, listErr := fsys.ReadDir("/")
		_, linkErr := fsys.Stat("/link")
		if err := errors.Join(listErr, linkErr, readEverything(t.Context(), fsys)); errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("read beyond the end: %v", err)
		}
	})
}
