package format_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/imagetest"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

func formats() []string { return []string{export.Zstd, export.QCOW2, export.Fixed, export.GCE} }

func run(t testing.TB, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// scatter writes runs of noise and of zeros over a disk, clear of its partition tables.
func scatter(t testing.TB, path string, seed uint64, runs int) {
	t.Helper()
	f := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer f.Close()
	size := must(f.Stat()).Size()
	source := rand.NewChaCha8([32]byte{byte(seed)})
	random := rand.New(source)
	for i := range runs {
		data := make([]byte, 1+random.IntN(1<<random.IntN(21)))
		if i%4 != 0 {
			_, _ = source.Read(data)
		}
		must(f.WriteAt(data, mib+random.Int64N(size-4*mib)))
	}
}

// unpack turns a file into a raw disk with other people's programs.
func unpack(t *testing.T, path, format string) string {
	t.Helper()
	raw := filepath.Join(t.TempDir(), "disk.raw")
	switch format {
	case export.Zstd:
		run(t, "zstd", "-qd", "--sparse", path, "-o", raw)
	case export.QCOW2:
		run(t, "qemu-img", "check", "-f", "qcow2", path)
		run(t, "qemu-img", "convert", "-f", "qcow2", "-O", "raw", path, raw)
	case export.Fixed:
		run(t, "qemu-img", "convert", "-f", "vpc", "-O", "raw", path, raw)
	case export.GCE:
		run(t, "tar", "-xzf", path, "-C", filepath.Dir(raw))
	}
	return raw
}

func requireSame(t *testing.T, a, b string) {
	t.Helper()
	if sizeA, sizeB := must(os.Stat(a)).Size(), must(os.Stat(b)).Size(); sizeA != sizeB {
		t.Fatalf("the sizes are %d and %d", sizeA, sizeB)
	}
	run(t, "qemu-img", "compare", "-f", "raw", "-F", "raw", a, b)
}

func TestOthersAndWeReadWhatWasWritten(t *testing.T) {
	raw := imagetest.Raw(t, gib, 1)
	scatter(t, raw, 1, 200)
	for _, format := range formats() {
		t.Run(format, func(t *testing.T) {
			path := imagetest.Export(t, raw, format)
			requireSame(t, raw, unpack(t, path, format))
			requireSame(t, raw, imagetest.Export(t, path, export.Raw))
			if used := must(os.Stat(path)).Size(); format != export.Fixed && used > 64*mib {
				t.Errorf("the file has %d bytes, so it holds the holes", used)
			}
		})
	}
}

func TestBytesDependOnContentAlone(t *testing.T) {
	sparse := imagetest.Raw(t, 224*mib, 2)
	scatter(t, sparse, 2, 50)
	dense := filepath.Join(t.TempDir(), "other name.img")
	run(t, "cp", "--sparse=never", sparse, dense)
	for _, format := range formats() {
		first := imagetest.Export(t, sparse, format)
		before := runtime.GOMAXPROCS(7)
		second := imagetest.Export(t, dense, format)
		runtime.GOMAXPROCS(before)
		run(t, "cmp", first, second)
	}
}

func TestPaddingMovesTheBackupTable(t *testing.T) {
	raw := imagetest.Raw(t, 225*mib, 3)
	padded := unpack(t, imagetest.Export(t, raw, export.GCE), export.GCE)
	if size := must(os.Stat(padded)).Size(); size != gib {
		t.Errorf("the disk has %d bytes", size)
	}
	if out := run(t, "sgdisk", "-v", padded); !strings.Contains(out, "No problems found") {
		t.Error(out)
	}
	run(t, "cmp", "-i", fmt.Sprint(mib), "-n", fmt.Sprint(223*mib), raw, padded)
	run(t, "cmp", "-i", fmt.Sprint(224*mib, ":0"), "-n", fmt.Sprint(mib), padded, "/dev/zero")
	f := must(export.Open(t.Context(), padded))
	defer f.Close()
	if m, err := f.Manifest(); err != nil || m.Name != "worker" {
		t.Errorf("the manifest is %v, %v", m, err)
	}
}

func TestVHDOfAnOddSize(t *testing.T) {
	raw := imagetest.Raw(t, gib, 4)
	must(0, os.Truncate(raw, gib+512))
	f := must(export.Open(t.Context(), raw))
	if _, err := export.VHD(f.Disk); err == nil || !strings.Contains(err.Error(), "cut short, padded or resized") {
		t.Errorf("with its backup table out of place: %v", err)
	}
	f.Close()
	run(t, "sgdisk", "--move-second-header", raw)
	vhd := imagetest.Export(t, raw, export.Fixed)
	if size := must(os.Stat(vhd)).Size(); size != gib+mib+512 {
		t.Errorf("the file has %d bytes", size)
	}
	if out := run(t, "sgdisk", "-v", unpack(t, vhd, export.Fixed)); !strings.Contains(out, "No problems found") {
		t.Error(out)
	}
}

func TestDigest(t *testing.T) {
	raw := imagetest.Raw(t, 224*mib, 5)
	f := must(export.Open(t.Context(), imagetest.Export(t, raw, export.QCOW2)))
	defer f.Close()
	var read int64
	got := must(f.SHA256(t.Context(), func(n int64) { read += n }))
	if want := strings.Fields(run(t, "sha256sum", raw))[0]; got != want || read != 224*mib {
		t.Errorf("got %s after %d bytes, want %s", got, read, want)
	}
}

func TestRunsAreTheDiskWithoutItsZeros(t *testing.T) {
	raw := imagetest.Raw(t, 224*mib, 6)
	scatter(t, raw, 6, 100)
	f := must(export.Open(t.Context(), raw))
	defer f.Close()
	const grain, most = 512, 4 * mib
	disk := must(export.VHD(f.Disk))
	got := make([]byte, disk.Size)
	must(0, disk.Runs(t.Context(), grain, most, func(offset int64, data []byte) error {
		if offset%grain != 0 || len(data)%grain != 0 || offset%most+int64(len(data)) > most {
			t.Errorf("a run of %d bytes at %d", len(data), offset)
		}
		for at := 0; at < len(data); at += grain {
			if bytes.Count(data[at:at+grain], []byte{0}) == grain {
				t.Errorf("zeros at %d", offset+int64(at))
			}
		}
		copy(got[offset:], data)
		return nil
	}))
	if !bytes.Equal(got[:224*mib], must(os.ReadFile(raw))) || !bytes.HasPrefix(got[224*mib:], []byte("conectix")) {
		t.Error("the runs do not add up to the disk and its footer")
	}
}

func TestWritingStops(t *testing.T) {
	f := must(export.Open(t.Context(), imagetest.Raw(t, 224*mib, 7)))
	defer f.Close()
	for _, format := range formats() {
		out := must(os.Create(filepath.Join(t.TempDir(), "out")))
		ctx, cancel := context.WithCancel(t.Context())
		if err := export.Write(ctx, out, format, f.Disk, func(int64) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Errorf("%s, cancelled: %v", format, err)
		}
		cancel()
		_ = out.Close()
		if err := export.Write(t.Context(), out, format, f.Disk, func(int64) {}); !errors.Is(err, os.ErrClosed) {
			t.Errorf("%s, to a closed file: %v", format, err)
		}
	}
	r, w := io.Pipe()
	_ = r.Close()
	if err := export.WriteGCE(t.Context(), w, f.Disk, func(int64) {}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("to a closed pipe: %v", err)
	}
}
