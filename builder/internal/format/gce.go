package format

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/pgzip"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const (
	gzipMagic = "\x1f\x8b"
	gceMember = "disk.raw"
	// gceGrain keeps the list of holes short. Smaller ones cost little once compressed.
	gceGrain = 64 << 10
)

// WriteGCE writes the archive that Compute Engine imports: the disk, padded to
// whole GiB, as the one sparse member of an old GNU tar, compressed with gzip.
func WriteGCE(ctx context.Context, w io.Writer, d Disk, advance func(int64)) error {
	d, err := d.Pad(gib)
	if err != nil {
		return err
	}
	// The header lists the holes, so they are found first.
	var spans []tree.Span
	err = d.Runs(ctx, gceGrain, mib, func(offset int64, data []byte) error {
		if n := len(spans) - 1; n >= 0 && spans[n].Offset+spans[n].Length == offset {
			spans[n].Length += int64(len(data))
		} else {
			spans = append(spans, tree.Span{Offset: offset, Length: int64(len(data))})
		}
		return nil
	})
	if err != nil {
		return err
	}
	z, err := pgzip.NewWriterLevel(w, 6)
	if err != nil {
		return err
	}
	z.ModTime = time.Unix(0, 0)
	if err := z.SetConcurrency(mib, 2*workers()); err != nil {
		return err
	}
	err = writeSparseTar(ctx, z, d, spans, advance)
	if closeErr := z.Close(); err == nil {
		err = closeErr
	}
	return err
}

func writeSparseTar(ctx context.Context, w io.Writer, d Disk, spans []tree.Span, advance func(int64)) error {
	header := sparseHeader(gceMember, d.Size, spans)
	if _, err := w.Write(header); err != nil {
		return err
	}
	written, p := int64(len(header)), position{advance: advance}
	buffer := make([]byte, mib)
	for _, s := range spans {
		for at, end := s.Offset, s.Offset+s.Length; at < end; at += mib {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			part := buffer[:min(mib, end-at)]
			if _, err := d.ReadAt(part, at); err != nil {
				return err
			}
			if _, err := w.Write(part); err != nil {
				return err
			}
			p.reach(at + int64(len(part)))
		}
		written += s.Length
	}
	p.reach(d.Size)
	_, err := w.Write(make([]byte, ceilDiv(written+2*tarBlock, tarRecord)*tarRecord-written))
	return err
}

func unpackGCE(ctx context.Context, to *os.File, r io.Reader) error {
	z, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	archive := tar.NewReader(z)
	switch h, err := archive.Next(); {
	case err != nil:
		return fmt.Errorf("it is not a tar archive (%w); if it is a raw disk, unpack it with gunzip", err)
	case h.Name != gceMember:
		return fmt.Errorf("it holds %q, not %s", h.Name, gceMember)
	case h.Size > maxSize:
		return errTooLarge
	}
	if err := copySparse(ctx, to, archive); err != nil {
		return err
	}
	if _, err := archive.Next(); err == nil {
		return errors.New("it holds more than " + gceMember)
	} else if err != io.EOF {
		return err
	}
	_, err = io.Copy(io.Discard, z) // gzip's checksum is at its end
	return err
}
