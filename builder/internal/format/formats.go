package format

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The formats, as a recipe names them.
const (
	Raw   = "raw"
	Zstd  = "raw.zst"
	QCOW2 = "qcow2"
	Fixed = "vhd"
	GCE   = "gce"
)

// IsFormat reports whether a name is one of these.
func IsFormat(name string) bool { return slices.Contains([]string{Raw, Zstd, QCOW2, Fixed, GCE}, name) }

// Suffix returns what follows an image's name in the name of its file.
func Suffix(format string) string {
	if format == GCE {
		return ".gce.tar.gz"
	}
	return "." + format
}

// Stem returns a path without the format's suffix, or else without its extension.
func Stem(path, format string) string {
	if stem, ok := strings.CutSuffix(path, Suffix(format)); ok {
		return stem
	}
	return strings.TrimSuffix(path, filepath.Ext(path))
}

// Write writes a disk to an empty file. advance is given the length of each further part of the disk that is done.
func Write(ctx context.Context, f *os.File, format string, d Disk, advance func(int64)) error {
	switch format {
	case Raw:
		return writeSparse(ctx, f, d, advance)
	case Zstd:
		return writeZstd(ctx, f, d, advance)
	case QCOW2:
		return writeQCOW2(ctx, f, d, advance)
	case Fixed:
		vhd, err := VHD(d)
		if err != nil {
			return err
		}
		return writeSparse(ctx, f, vhd, advance)
	case GCE:
		return WriteGCE(ctx, f, d, advance)
	}
	return fmt.Errorf("there is no format %q", format)
}

// position turns offsets in a disk into calls of advance.
type position struct {
	advance func(int64)
	at      int64
}

func (p *position) reach(offset int64) {
	p.advance(offset - p.at)
	p.at = offset
}
