package format

import (
	"context"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

const (
	zstdMagic = "\x28\xb5\x2f\xfd"
	// zstdFrame is how much of the disk each frame holds.
	zstdFrame = 4 * mib
	// zstdMaxWindow is the limit of the zstd command.
	zstdMaxWindow = 128 * mib
)

// workers bounds memory on a host with many CPUs.
func workers() int { return min(runtime.GOMAXPROCS(0), 8) }

// writeZstd writes independent frames. They compress in parallel, give the same
// bytes on any number of CPUs, and let every hole reuse one compressed frame.
func writeZstd(ctx context.Context, w *os.File, d Disk, advance func(int64)) error {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(workers()), zstd.WithWindowSize(zstdFrame))
	if err != nil {
		return err
	}
	defer encoder.Close()
	hole := encoder.EncodeAll(make([]byte, zstdFrame), nil)
	buffers := sync.Pool{New: func() any { return new([zstdFrame]byte) }}

	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(workers() + 1)
	turn := make(chan struct{}) // closed when the frame before is written
	close(turn)
	for at := int64(0); at < d.Size && ctx.Err() == nil; at += zstdFrame {
		size := min(zstdFrame, d.Size-at)
		mine, next := turn, make(chan struct{})
		turn = next
		g.Go(func() error {
			frame := hole
			if size < zstdFrame || !d.isHole(at, at+size) {
				buffer := buffers.Get().(*[zstdFrame]byte)
				defer buffers.Put(buffer)
				if _, err := d.ReadAt(buffer[:size], at); err != nil {
					return err
				}
				frame = encoder.EncodeAll(buffer[:size], make([]byte, 0, size/2))
			}
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-mine:
			}
			if _, err := w.Write(frame); err != nil {
				return err
			}
			advance(size)
			close(next)
			return nil
		})
	}
	g.Go(func() error { return context.Cause(ctx) })
	return g.Wait()
}

func unpackZstd(ctx context.Context, to *os.File, r io.Reader) error {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(zstdMaxWindow))
	if err != nil {
		return err
	}
	defer decoder.Close()
	return copySparse(ctx, to, decoder)
}
