package bundle

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/manifests"
)

const (
	maxIndex = 16 << 20
	maxAgent = 256 << 20
	// maxPadding is far more than tar puts after an archive.
	maxPadding = 16 << 20
	// maxWindow is the zstd command's own limit.
	maxWindow = 128 << 20
)

// ErrNotBundle says that a file is something else, as opposed to a corrupt bundle.
var ErrNotBundle = errors.New("not a nodebake bundle")

var errTrailingData = errors.New("it goes on after the archive's end")

// Reader reads the members after the index.
type Reader struct {
	Index *Index

	ctx     context.Context
	decoder *zstd.Decoder
	tar     *tar.Reader
	// entries and content count the members so far.
	entries, content int64
}

// NewReader reads the index. ctx also applies to later reads.
func NewReader(ctx context.Context, from io.Reader) (*Reader, error) {
	decoder, err := zstd.NewReader(from, zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	r := &Reader{ctx: ctx, decoder: decoder, tar: tar.NewReader(decoder)}
	if err := r.readIndex(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) readIndex() error {
	h, err := r.tar.Next()
	if err != nil {
		return fmt.Errorf("%w, or one that is cut short: it does not start as a tar archive under zstd: %w", ErrNotBundle, err)
	}
	if h.Name != IndexMember || h.Size > maxIndex {
		return fmt.Errorf("%w: it does not start with %s", ErrNotBundle, IndexMember)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	// A later version's other fields may not fit Index.
	var header struct{ APIVersion, Kind string }
	if err := json.Unmarshal(data, &header); err != nil || header.Kind != Kind {
		return fmt.Errorf("%w: its %s is of another kind", ErrNotBundle, IndexMember)
	}
	if header.APIVersion != manifests.APIVersion {
		return fmt.Errorf("the bundle has apiVersion %q, and this release reads %s; use the agent that it holds",
			header.APIVersion, manifests.APIVersion)
	}
	if err := json.Unmarshal(data, &r.Index); err != nil {
		return corrupt(err)
	}
	if r.Index.Manifest == nil {
		return corrupt(errors.New("its index has no manifest"))
	}
	return nil
}

func corrupt(err error) error { return fmt.Errorf("the bundle is corrupt or cut short: %w", err) }

// Next moves to the next member. After the last it checks the checksum of the whole, and returns io.EOF.
func (r *Reader) Next() (*tar.Header, error) {
	if r.ctx.Err() != nil {
		return nil, context.Cause(r.ctx)
	}
	h, err := r.tar.Next()
	if errors.Is(err, io.EOF) {
		return nil, r.drain()
	}
	if err != nil {
		return nil, corrupt(err)
	}
	r.entries++
	if r.entries > limit.Entries {
		return nil, corrupt(limit.ErrEntries)
	}
	if h.Size > limit.Content-r.content {
		return nil, corrupt(limit.ErrContent)
	}
	r.content += max(h.Size, 0)
	h.Name = strings.TrimSuffix(h.Name, "/")
	linksOutside := h.Typeflag == tar.TypeLink && (!isCleanRelative(h.Linkname) || !strings.HasPrefix(h.Linkname, RootMembers))
	if !isCleanRelative(h.Name) || linksOutside {
		return nil, corrupt(fmt.Errorf("the member %q has a path that leads elsewhere", h.Name))
	}
	return h, nil
}

// drain reads the padding after the archive, which makes the decoder verify its checksum. It returns io.EOF if all is well.
func (r *Reader) drain() error {
	_, err := io.CopyN(io.Discard, r.decoder, maxPadding)
	switch {
	case errors.Is(err, io.EOF):
		return io.EOF
	case err != nil:
		return corrupt(err)
	}
	return corrupt(errTrailingData)
}

func isCleanRelative(name string) bool { return "/"+name == path.Clean("/"+name) }

// Read reads the current member.
func (r *Reader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	n, err := r.tar.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = corrupt(err)
	}
	return n, err
}

// Close frees the decoder. It does not close what the reader was made from.
func (r *Reader) Close() { r.decoder.Close() }

// Head returns a bundle file's index and its agent, and reads no further.
func Head(ctx context.Context, file string) (index *Index, agent []byte, err error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	r, err := NewReader(ctx, f)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}
	defer r.Close()
	agent, err = r.readAgent()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}
	return r.Index, agent, nil
}

func (r *Reader) readAgent() ([]byte, error) {
	h, err := r.Next()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if h == nil || h.Name != AgentMember || h.Size > maxAgent {
		return nil, corrupt(errors.New("the agent does not follow its index"))
	}
	return io.ReadAll(r)
}

// Check reads a bundle to its end.
func Check(ctx context.Context, from io.Reader) error {
	r, err := NewReader(ctx, from)
	if err != nil {
		return err
	}
	defer r.Close()
	for {
		_, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
