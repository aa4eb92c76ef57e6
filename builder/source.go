package builder

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// Source is a file that Inspect or Diff has read.
type Source struct {
	Path string `json:"path"`
	// Format is that of a disk, as a recipe names it, or else "bundle", "manifest" or "lock".
	Format string `json:"format"`
}

const (
	manifestFormat = "manifest"
	lockFormat     = "lock"
)

// openedSource has either a lock or a manifest, and for a disk or a bundle that too.
type openedSource struct {
	Source
	lock     *manifests.Lock
	manifest *manifests.Manifest
	bundle   *bundle.Index
	disk     *export.File
}

// openSource tells what a file is by its content.
func openSource(ctx context.Context, path string) (*openedSource, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	s := &openedSource{Source: Source{Path: path}}
	if err := s.read(ctx, f); err != nil {
		s.close()
		return nil, s.fail(ctx, err)
	}
	return s, nil
}

func (s *openedSource) read(ctx context.Context, f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	r := bufio.NewReader(f)
	head, err := r.Peek(r.Size())
	switch {
	case info.IsDir():
		return errors.New("it is a folder; name a file in it")
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case len(head) == 0:
		return errors.New("it is empty")
	case bytes.HasPrefix(bytes.TrimLeft(head, "\ufeff \t\r\n"), []byte("{")), isUTF16(head):
		return s.readDocument(r)
	case !bytes.ContainsFunc(head, func(c rune) bool { return c < '\t' }):
		return errors.New("it is text, but not the JSON of a manifest or lock; for a recipe, name its lock or what it built")
	case info.Mode()&fs.ModeNamedPipe != 0:
		return errors.New("only a manifest or a lock can be read from a pipe")
	case verify.IsBundle(ctx, s.Path):
		b, err := bundle.NewReader(ctx, r)
		if err != nil {
			return err
		}
		defer b.Close()
		s.Format, s.bundle, s.manifest = bundle.Format, b.Index, b.Index.Manifest
		return nil
	}
	if s.disk, err = export.Open(ctx, s.Path); err != nil {
		return err
	}
	s.Format = s.disk.Format
	s.manifest, err = s.disk.Manifest()
	return err
}

func isUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte{0xff, 0xfe}) || bytes.HasPrefix(head, []byte{0xfe, 0xff})
}

func (s *openedSource) readDocument(r io.Reader) error {
	data, err := limit.ReadAll(r)
	if err != nil {
		return err
	}
	text, problem := yamldoc.ToUTF8(data)
	if problem != nil {
		return errors.New("not a nodebake manifest or lock: " + problem.Message)
	}
	data = []byte(text)
	var header struct{ Kind string }
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("not a nodebake manifest or lock: %w", err)
	}
	switch header.Kind {
	case manifests.KindLock:
		s.Format = lockFormat
		s.lock, err = manifests.ParseLock(data)
	case manifests.KindManifest:
		s.Format = manifestFormat
		s.manifest, err = manifests.ParseManifest(data)
	default:
		err = fmt.Errorf("not a nodebake manifest or lock: its kind is %q", header.Kind)
	}
	return err
}

// fail names the file in an error.
func (s *openedSource) fail(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%s: %w", s.Path, err)
}

func (s *openedSource) close() {
	if s.disk != nil {
		s.disk.Close()
	}
}
