package format_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/imagetest"
)

// blank returns a sparse file named disk.raw, with 64 KiB of ones at each offset.
func blank(t *testing.T, size int64, offsets ...int64) string {
	t.Helper()
	f := must(os.Create(filepath.Join(t.TempDir(), "disk.raw")))
	defer f.Close()
	must(0, f.Truncate(size))
	for _, offset := range offsets {
		must(f.WriteAt(bytes.Repeat([]byte{1}, 64<<10), offset))
	}
	return f.Name()
}

// The archive is the very one that GNU tar makes, for any length of the list of spans and for numbers above 8 GiB.
func TestArchiveIsGNUTars(t *testing.T) {
	for _, spans := range []int64{1, 3, 4, 24, 25, 60} {
		var offsets []int64
		for i := range spans {
			offsets = append(offsets, 9*gib-(spans-i-1)*128*mib)
		}
		raw := blank(t, 10*gib, offsets...)
		theirs := filepath.Join(t.TempDir(), "theirs.tar")
		run(t, "tar", "--format=oldgnu", "-S", "--hole-detection=seek", "--mode=644", "--owner=root:0", "--group=root:0",
			"--mtime=2025-01-01T00:00:00Z", "-cf", theirs, "-C", filepath.Dir(raw), "disk.raw")
		compressed := must(os.ReadFile(imagetest.Export(t, raw, "gce")))
		ours := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(compressed)))))
		if want := must(os.ReadFile(theirs)); !bytes.Equal(ours, want) {
			t.Errorf("%d spans: %d bytes that start\n%q\nwant %d that start\n%q", spans, len(ours), ours[:512], len(want), want[:512])
		}
	}
}

func TestVHDFooter(t *testing.T) {
	// The geometries are worked out by the specification's appendix.
	for size, geometry := range map[int64]string{
		20 * mib: "602/4/17", 200 * mib: "825/16/31", 3 * gib: "6241/16/63", 40 * gib: "20560/16/255", 130 * gib: "65535/16/255",
	} {
		path := imagetest.Export(t, blank(t, size, 0), "vhd")
		f := must(os.Open(path))
		footer := must(io.ReadAll(io.NewSectionReader(f, size, mib)))
		_ = f.Close()
		var sum uint32
		for i, b := range footer {
			if i < 64 || i >= 68 {
				sum += uint32(b)
			}
		}
		be := binary.BigEndian
		got := fmt.Sprintf("%d %s type %d, %d %d, %d/%d/%d, sum %t",
			len(footer), footer[:8], be.Uint32(footer[60:]), be.Uint64(footer[40:]), be.Uint64(footer[48:]),
			be.Uint16(footer[56:]), footer[58], footer[59], be.Uint32(footer[64:]) == ^sum)
		if want := fmt.Sprintf("512 conectix type 2, %d %[1]d, %s, sum true", size, geometry); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if info := run(t, "qemu-img", "info", "-f", "vpc", path); !strings.Contains(info, fmt.Sprintf("(%d bytes)", size)) {
			t.Errorf("want %d bytes: %s", size, info)
		}
	}
}

// Above 2 GiB of data, a qcow2 file needs a second block of reference counts.
func TestQCOW2Refcounts(t *testing.T) {
	for _, clusters := range []int64{0, 32765, 32766, 32767, 32768, 70000} {
		path := filepath.Join(t.TempDir(), "counts.qcow2")
		f := must(os.Create(path))
		offset, tables := format.AppendRefcounts(f, clusters)
		size := int64(offset) + int64(tables)<<16
		must(0, f.Truncate(size))
		var counted int64
		table := make([]uint64, tables<<13)
		must(0, binary.Read(io.NewSectionReader(f, int64(offset), size), binary.BigEndian, table))
		for _, block := range table {
			if block != 0 {
				counted += int64(bytes.Count(must(io.ReadAll(io.NewSectionReader(f, int64(block), 1<<16))), []byte{1}))
			}
		}
		_ = f.Close()
		if counted != size>>16 {
			t.Errorf("after %d clusters: %d are counted, and the file has %d", clusters, counted, size>>16)
		}
	}
}
