package hostfiles

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/build/decompress"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/cache/keyscan"
)

const (
	// maxNesting reaches a .tar.gz in a layer of a compressed "docker save" file.
	maxNesting = 6
	// smallFile is the size up to which searching a file again is cheaper than caching the result.
	smallFile = 1 << 20

	tarMagicAt = 257
	arMagic    = "!<arch>\n"
)

// SearchKey returns an error that matches keyscan.ErrFound if a file, or one in a directory, holds the cache's signing key,
// even inside an archive, a package or a container image. A large file is searched again only once it has changed.
func SearchKey(ctx context.Context, c *cache.Cache, source string) error {
	if c.SigningKey == nil {
		return nil
	}
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	return filepath.WalkDir(source, func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		err = searchFile(ctx, c, name)
		if errors.Is(err, keyscan.ErrFound) {
			return fmt.Errorf("%w (%s holds it)", err, name)
		}
		return err
	})
}

func searchFile(ctx context.Context, c *cache.Cache, name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return err
	}
	s := searcher{ctx, c.SigningKey, make([]byte, keyscan.ChunkSize)}
	if st.Size <= smallFile {
		return s.file(f, st.Size)
	}
	stamp, err := c.Use(cache.Stamps, cache.Key("without key", c.SigningKey.ID(), st.Dev, st.Ino, st.Size, st.Mtim, st.Ctim))
	if err != nil {
		return err
	}
	if _, err := os.Stat(stamp); err == nil {
		return nil
	}
	if err := s.file(f, st.Size); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(stamp), 0o700), os.WriteFile(stamp, nil, 0o600))
}

// searcher unpacks what it can. A file that only looks like an archive is not an error.
type searcher struct {
	ctx   context.Context
	key   *keyscan.Key
	chunk []byte
}

func (s searcher) file(f io.ReaderAt, size int64) error {
	if s.inStream(io.NewSectionReader(f, 0, size), maxNesting) || s.inZip(f, size) {
		return s.key.Found()
	}
	return context.Cause(s.ctx)
}

func (s searcher) inStream(r io.Reader, depth int) bool {
	if s.ctx.Err() != nil {
		return false
	}
	content := bufio.NewReader(r)
	start, _ := content.Peek(512)
	switch {
	case depth > 0 && decompress.IsCompressed(start):
		plain, err := decompress.NewReader(content)
		if err != nil {
			return false
		}
		defer plain.Close()
		return s.inStream(plain, depth-1)
	case depth > 0 && len(start) > tarMagicAt && bytes.HasPrefix(start[tarMagicAt:], []byte("ustar")):
		if s.inTar(content, depth-1) {
			return true
		}
	case depth > 0 && bytes.HasPrefix(start, []byte(arMagic)):
		if s.inAr(content, depth-1) {
			return true
		}
	}
	return errors.Is(s.key.SearchBuffer(content, s.chunk), keyscan.ErrFound)
}

func (s searcher) inZip(f io.ReaderAt, size int64) bool {
	archive, _ := zip.NewReader(f, size) // it returns an archive beside an error about names
	if archive == nil {
		return false
	}
	for _, member := range archive.File {
		content, err := member.Open()
		if err != nil {
			continue
		}
		found := s.inStream(content, maxNesting)
		_ = content.Close()
		if found {
			return true
		}
	}
	return false
}

func (s searcher) inTar(r io.Reader, depth int) bool {
	members := tar.NewReader(r)
	for s.ctx.Err() == nil {
		if h, _ := members.Next(); h == nil {
			return false
		}
		if s.inStream(members, depth) {
			return true
		}
	}
	return false
}

// inAr searches a .deb file's members. Each has a header with its size, and is padded to an even length.
func (s searcher) inAr(r *bufio.Reader, depth int) bool {
	var header [60]byte
	for skip := int64(len(arMagic)); ; {
		if _, err := io.CopyN(io.Discard, r, skip); err != nil {
			return false
		}
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return false
		}
		size, err := strconv.ParseInt(strings.TrimSpace(string(header[48:58])), 10, 64)
		if err != nil || size < 0 {
			return false
		}
		member := &io.LimitedReader{R: r, N: size}
		if s.inStream(member, depth) {
			return true
		}
		skip = member.N + size%2
	}
}
