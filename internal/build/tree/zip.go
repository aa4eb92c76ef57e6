package tree

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/nodebake/nodebake/internal/build/decompress"
)

// Values from PKWARE's APPNOTE.TXT.
const (
	zipEncrypted, zipUTF8         = 1, 1 << 11 // flags
	zipUnix, zipMacOS             = 3, 19
	zipBzip2, zipZstd, zipXZ      = 12, 93, 95
	zipUnicodePath                = 0x7075 // an extra field
	zipReadOnly, zipDirectoryFlag = 0x01, 0x10
)

// AddZip unpacks a zip archive into the tree. Zip has no owners, and its times
// depend on the zone of whoever made it, so neither is taken.
func (b *Builder) AddZip(ctx context.Context, r io.ReaderAt, size int64) error {
	archive, err := zip.NewReader(r, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return fmt.Errorf("read zip archive: %w", err)
	}
	for _, method := range []uint16{zipBzip2, zipZstd, zipXZ} {
		archive.RegisterDecompressor(method, decompress.Lazy)
	}
	// Members that share their data would make a small archive unpack to any size.
	left := uint64(size)
	for _, f := range archive.File {
		if f.CompressedSize64 > left {
			return fmt.Errorf("read zip archive: the entry %q overlaps others, or is truncated", f.Name)
		}
		left -= f.CompressedSize64
		if err := b.budget.reserve(f.Name, f.UncompressedSize64); err != nil {
			return err
		}
	}
	for _, f := range archive.File {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := b.addZipEntry(f); err != nil {
			return err
		}
	}
	return nil
}

func (b *Builder) addZipEntry(f *zip.File) error {
	name := zipName(f)
	p, err := MemberPath(name)
	if err != nil {
		return err
	}
	mode := zipMode(f, name)
	if mode.IsDir() {
		return b.Add(NewDir(p, uint32(mode.Perm())))
	}
	if f.Flags&zipEncrypted != 0 {
		return fmt.Errorf("archive entry %q is encrypted; pack it without a password", name)
	}
	content, err := f.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("archive entry %q is compressed by method %d, which cannot be read; pack it again with zip or tar",
			name, f.Method)
	}
	if err != nil {
		return fmt.Errorf("archive entry %q: %w", name, err)
	}
	defer content.Close()
	if mode&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(content, maxTarget+1))
		if err != nil {
			return fmt.Errorf("archive entry %q: %w", name, err)
		}
		return b.Add(NewSymlink(p, string(target)))
	}
	return b.AddFile(Entry{Path: p, Mode: uint32(mode.Perm())}, content)
}

func madeOnUnix(f *zip.File) bool {
	system := f.CreatorVersion >> 8
	return system == zipUnix || system == zipMacOS
}

// zipName returns a member's name with slashes. By appendix D of APPNOTE.TXT a name is in code page 437,
// unless it is flagged as UTF-8 or has a Unicode Path field. Like unzip, it takes names from Unix as they are.
func zipName(f *zip.File) string {
	name := unicodePath(f)
	if madeOnUnix(f) {
		return cmp.Or(name, f.Name)
	}
	if name == "" && f.Flags&zipUTF8 == 0 {
		name, _ = charmap.CodePage437.NewDecoder().String(f.Name) // every byte is a character
	}
	name = cmp.Or(name, f.Name)
	if strings.Contains(name, "/") {
		return name
	}
	return strings.ReplaceAll(name, `\`, "/")
}

// unicodePath returns the name in the Unicode Path extra field, or "" if there is none or the member was renamed since.
func unicodePath(f *zip.File) string {
	order := binary.LittleEndian
	for extra := f.Extra; len(extra) >= 4; {
		tag, size := order.Uint16(extra), min(int(order.Uint16(extra[2:])), len(extra)-4)
		field := extra[4 : 4+size]
		// It has a version, the checksum of the plain name, and the name.
		if tag == zipUnicodePath && size > 5 && field[0] == 1 && order.Uint32(field[1:]) == crc32.ChecksumIEEE([]byte(f.Name)) {
			return string(field[5:])
		}
		extra = extra[4+size:]
	}
	return ""
}

// zipMode returns a member's type and permissions. Only its owner may write to it.
func zipMode(f *zip.File, name string) fs.FileMode {
	mode := fs.FileMode(0o644)
	switch {
	case madeOnUnix(f) && f.Mode().Perm() != 0:
		mode = f.Mode() &^ 0o022
	case f.ExternalAttrs&zipDirectoryFlag != 0:
		mode |= fs.ModeDir
	case f.ExternalAttrs&zipReadOnly != 0:
		mode = 0o444
	}
	if mode.IsDir() || strings.HasSuffix(name, "/") {
		// Whoever may list a directory may enter it.
		return mode | fs.ModeDir | mode&0o444>>2
	}
	return mode
}
