package oci

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodebake/nodebake/internal/build/decompress"
)

// Layer is one layer of an image. Nothing is downloaded until it is read.
type Layer struct {
	v1.Descriptor
	// DiffID is the digest of the layer once decompressed.
	DiffID digest.Digest

	image    string
	provider provider
}

// ReadBlob passes the layer, compressed as it was published, to use. What use
// has read is known to be right only if ReadBlob returns nil.
func (l Layer) ReadBlob(ctx context.Context, use func(io.Reader) error) error {
	if err := l.readBlob(ctx, use); err != nil {
		return fmt.Errorf("%s: layer %s: %w", l.image, l.Digest, err)
	}
	return nil
}

func (l Layer) readBlob(ctx context.Context, use func(io.Reader) error) error {
	blob, err := l.provider.layer(ctx, l.Descriptor)
	if err != nil {
		return err
	}
	defer blob.Close()
	return drained(cancellable{ctx, blob}, use)
}

// ReadTar is ReadBlob for the decompressed layer.
func (l Layer) ReadTar(ctx context.Context, use func(io.Reader) error) error {
	return l.ReadBlob(ctx, func(blob io.Reader) error {
		archive, err := decompress.NewReader(blob)
		if err != nil {
			return err
		}
		defer archive.Close()
		return drained(cancellable{ctx, verified(archive, func(got digest.Digest) error {
			if got != l.DiffID {
				return fmt.Errorf("it unpacks to %s, but the image's config says %s", got, l.DiffID)
			}
			return nil
		})}, use)
	})
}

// drained reads whatever use leaves of r, since digests are checked at the end.
func drained(r io.Reader, use func(io.Reader) error) error {
	if err := use(r); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, r)
	return err
}

type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	return c.r.Read(p)
}

// verifier is a reader that ends in check's error, if there is one, instead of io.EOF.
type verifier struct {
	io.ReadCloser
	sum   digest.Digester
	check func(digest.Digest) error
}

func verified(r io.ReadCloser, check func(digest.Digest) error) io.ReadCloser {
	return verifier{ReadCloser: r, sum: digest.SHA256.Digester(), check: check}
}

func (v verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.sum.Hash().Write(p[:n])
	if errors.Is(err, io.EOF) {
		if wrong := v.check(v.sum.Digest()); wrong != nil {
			return n, wrong
		}
	}
	return n, err
}
