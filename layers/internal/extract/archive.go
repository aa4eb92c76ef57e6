package extract

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/decompress"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// Archive extracts a zip archive, or a tar archive in any compression.
// Everything in it belongs to root, and its directories do not alter those that other layers have.
var Archive = Method{Name: "unpack 3", Fill: fillFromArchive}

// ErrArchive wraps each failure to read an archive.
var ErrArchive = errors.New("extract")

// unsupported explains, by its first bytes, a file that is not a tar or zip archive.
var unsupported = map[string]string{
	"PK\x03\x04":         "it is a zip archive that is cut short, or one part of several",
	"7z\xbc\xaf\x27\x1c": "it is a 7z archive; pack it with tar or zip",
	"Rar!":               "it is a RAR archive; pack it with tar or zip",
	"!<arch>\ndebian":    "it is a Debian package; list it under base.packages",
	"LZIP":               "it is compressed with lzip; use gzip, zstd, xz or bzip2",
	"\x04\x22\x4d\x18":   "it is compressed with lz4; use gzip, zstd, xz or bzip2",
	"\x89LZO":            "it is compressed with lzop; use gzip, zstd, xz or bzip2",
	"\x1f\x9d":           "it is compressed with compress; use gzip, zstd, xz or bzip2",
}

// xattrNamespaces are those that Linux has. macOS's tar adds others, such as com.apple.*.
var xattrNamespaces = []string{"user", "trusted", "security", "system"}

func fillFromArchive(ctx context.Context, out *tree.Builder, f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// A zip archive is recognized by its end, so it may follow an executable, or be a tar archive's last member. Try tar first.
	err = addTar(ctx, out, f)
	if errors.Is(err, tree.ErrNotTar) {
		err = out.AddZip(ctx, f, info.Size())
	}
	if errors.Is(err, zip.ErrFormat) {
		err = explainFormat(f)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrArchive, err)
	}
	entries := 0
	out.Walk(func(e *tree.Entry) {
		e.Implied = e.Type == tree.Dir
		e.Xattrs = slices.DeleteFunc(slices.Clone(e.Xattrs), func(x tree.Xattr) bool {
			namespace, _, _ := strings.Cut(x.Name, ".")
			return !slices.Contains(xattrNamespaces, namespace)
		})
		entries++
	})
	if entries == 1 { // the root
		return fmt.Errorf("%w: the archive (%d bytes) holds nothing", ErrArchive, info.Size())
	}
	return nil
}

func addTar(ctx context.Context, out *tree.Builder, f *os.File) error {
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

func explainFormat(f io.ReaderAt) error {
	start, err := io.ReadAll(io.NewSectionReader(f, 0, 32))
	if err != nil {
		return err
	}
	for magic, explanation := range unsupported {
		if strings.HasPrefix(string(start), magic) {
			return errors.New(explanation)
		}
	}
	return errors.New("it is neither a tar nor a zip archive")
}
