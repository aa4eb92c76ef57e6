package layers

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/decompress"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/ignore"
)

// unpackVersion changes whenever unpack makes another tree of some archive.
const unpackVersion = "unpack 2"

// unreadable says what a file that is no tar or zip archive is, by its first bytes.
var unreadable = map[string]string{
	"PK\x03\x04":         "it is a zip archive that is cut short, or one part of several",
	"7z\xbc\xaf\x27\x1c": "it is a 7z archive; pack it with tar or zip",
	"Rar!":               "it is a RAR archive; pack it with tar or zip",
	"!<arch>\ndebian":    "it is a Debian package; list it under base.packages",
	"LZIP":               "it is compressed with lzip; use gzip, zstd, xz or bzip2",
	"\x04\x22\x4d\x18":   "it is compressed with lz4; use gzip, zstd, xz or bzip2",
	"\x89LZO":            "it is compressed with lzop; use gzip, zstd, xz or bzip2",
	"\x1f\x9d":           "it is compressed with compress; use gzip, zstd, xz or bzip2",
}

// unpack fills a tree from a zip archive, or a tar archive in any compression.
// Everything in it becomes root's, and its folders alter none that exist.
func unpack(ctx context.Context, out *tree.Builder, f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// A zip archive is known by its end, so it may follow a program, or be a tar archive's last member.
	err = unpackTar(ctx, out, f)
	if errors.Is(err, tree.ErrNotTar) {
		err = out.AddZip(ctx, f, info.Size())
		if errors.Is(err, zip.ErrFormat) {
			err = notAnArchive(f)
		}
	}
	if err != nil {
		return fmt.Errorf("extract: %w", err)
	}
	entries := 0
	out.Walk(func(e *tree.Entry) {
		e.Implied = e.Type == tree.Dir
		// macOS's tar adds com.apple.* and the like, which Linux has no place for.
		e.Xattrs = slices.DeleteFunc(slices.Clone(e.Xattrs), func(x tree.Xattr) bool {
			namespace, _, _ := strings.Cut(x.Name, ".")
			return !slices.Contains([]string{"user", "trusted", "security", "system"}, namespace)
		})
		entries++
	})
	if entries == 1 {
		return fmt.Errorf("extract: the archive (%d bytes) holds nothing", info.Size())
	}
	return nil
}

func unpackTar(ctx context.Context, out *tree.Builder, f *os.File) error {
	r, err := decompress.NewReader(f)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := out.ExtractTar(ctx, r); err != nil {
		return err
	}
	// The compressor's checksum comes after the archive's end.
	_, err = io.Copy(io.Discard, r)
	return err
}

func notAnArchive(f io.ReaderAt) error {
	start, err := io.ReadAll(io.NewSectionReader(f, 0, 32))
	if err != nil {
		return err
	}
	for magic, what := range unreadable {
		if strings.HasPrefix(string(start), magic) {
			return errors.New(what)
		}
	}
	return errors.New("it is neither a tar nor a zip archive")
}

// without returns a tree less what the patterns exclude.
func without(t *tree.Tree, exclude ignore.Patterns) *tree.Tree {
	if len(exclude) == 0 {
		return t
	}
	excluded := map[string]bool{}
	return &tree.Tree{Entries: slices.DeleteFunc(slices.Clone(t.Entries), func(e tree.Entry) bool {
		if e.Path != "/" && (excluded[path.Dir(e.Path)] || exclude.Match(e.Path[1:], e.Type == tree.Dir)) {
			excluded[e.Path] = true
		}
		return excluded[e.Path]
	})}
}
