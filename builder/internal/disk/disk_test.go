package disk

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/nodebake/nodebake/internal/spec/arch"
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func noise(size int64) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

type image struct {
	*os.File
	layout Layout
	ids    IDs
}

func newImage(t *testing.T, size int64, arch, seed string, uki []byte) image {
	t.Helper()
	f := must(os.Create(filepath.Join(t.TempDir(), "disk.raw")))(t)
	t.Cleanup(func() { f.Close() })
	if err := f.Truncate(size); err != nil {
		t.Fatal(err)
	}
	img := image{f, must(Plan(size, int64(len(uki))))(t), NewIDs([]byte(seed))}
	if err := Write(f, img.layout, img.ids, arch, uki); err != nil {
		t.Fatal(err)
	}
	return img
}

// esp names the ESP for mtools.
func (img image) esp() string { return img.Name() + "@@" + strconv.FormatInt(img.layout.ESPOffset, 10) }

func (img image) readUKI() ([]byte, error) {
	table, err := Read(img, img.layout.Size)
	if err != nil {
		return nil, err
	}
	return table.ReadUKI(img)
}

func TestPartitionTableSatisfiesSgdisk(t *testing.T) {
	for _, c := range []struct {
		arch, rootType string
		size           int64
	}{
		{"amd64", "Linux x86-64 root (/)", 67 * mib},
		{"arm64", "Linux ARM64 root (/)", 3 << 40}, // more sectors than an MBR can count
	} {
		t.Run(c.arch, func(t *testing.T) {
			img := newImage(t, c.size, c.arch, "a", noise(1000))
			// sgdisk exits 0 whatever it finds.
			if out := run(t, "sgdisk", "-v", img.Name()); !strings.HasPrefix(strings.TrimSpace(out), "No problems found") {
				t.Errorf("sgdisk -v:\n%s", out)
			}
			l := img.layout
			out := run(t, "sgdisk", "-p", "-i", "1", "-i", "2", img.Name())
			for _, want := range []string{
				"(GUID): " + strings.ToUpper(uuid.UUID(img.ids.Disk).String()),
				"unique GUID: " + strings.ToUpper(img.ids.RootPartUUID()),
				"(EFI system partition)", c.rootType, "flags: 0800000000000000",
				"First sector: " + strconv.FormatInt(l.RootOffset/512, 10) + " ",
				"Partition size: " + strconv.FormatInt(l.RootSize/512, 10) + " ",
			} {
				if !strings.Contains(out, want) {
					t.Errorf("sgdisk does not show %q:\n%s", want, out)
				}
			}
			partitions := l.partitions(img.ids, must(arch.Lookup(c.arch))(t))
			want := Table{
				UUID: uuid.UUID(img.ids.Disk).String(), Arch: c.arch,
				Partitions: partitions, ESP: partitions[0], Root: partitions[1],
			}
			if got := must(Read(img, c.size))(t); !reflect.DeepEqual(*got, want) {
				t.Errorf("Read gives %+v, want %+v", *got, want)
			}
			if used := must(img.Stat())(t).Sys().(*syscall.Stat_t).Blocks * 512; used > 256<<10 {
				t.Errorf("the file takes %d bytes: it is not sparse", used)
			}
		})
	}
}

func TestESPSatisfiesFsckAndMtools(t *testing.T) {
	full := espCapacity(espStep)
	for _, c := range []struct {
		arch, file    string
		size, espSize int64
	}{
		{"amd64", "BOOTX64.EFI", 1, 64 * mib},
		{"arm64", "BOOTAA64.EFI", 512, 64 * mib},
		{"amd64", "BOOTX64.EFI", full, 64 * mib},
		{"amd64", "BOOTX64.EFI", full + 1, 128 * mib},
	} {
		t.Run(strconv.FormatInt(c.size, 10), func(t *testing.T) {
			uki := noise(c.size)
			img := newImage(t, 256*mib, c.arch, "a", uki)
			if img.layout.ESPSize != c.espSize {
				t.Errorf("the ESP has %d bytes, want %d", img.layout.ESPSize, c.espSize)
			}
			part, copied := filepath.Join(t.TempDir(), "esp"), filepath.Join(t.TempDir(), "uki")
			run(t, "dd", "if="+img.Name(), "of="+part, "bs=1048576", "conv=sparse", "skip=1",
				"count="+strconv.FormatInt(c.espSize/mib, 10))
			// Anything besides the banner and the totals is a complaint.
			if out := run(t, "fsck.vfat", "-n", part); strings.Count(out, "\n") != 2 {
				t.Errorf("fsck.vfat:\n%s", out)
			}
			run(t, "mcopy", "-i", img.esp(), "::EFI/BOOT/"+c.file, copied)
			if !bytes.Equal(must(os.ReadFile(copied))(t), uki) {
				t.Error("mcopy reads other bytes than were written")
			}
			if !bytes.Equal(must(img.readUKI())(t), uki) {
				t.Error("ReadUKI reads other bytes than were written")
			}
		})
	}
}

func TestReadUKIFollowsWhatMtoolsWrote(t *testing.T) {
	img := newImage(t, 80*mib, "amd64", "a", noise(5000))
	file, want := filepath.Join(t.TempDir(), "new"), noise(300_000)[7:]
	if err := os.WriteFile(file, want, 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "mformat", "-i", img.esp(), "-F", "-T", "131072", "-h", "64", "-s", "32", "::")
	run(t, "mmd", "-i", img.esp(), "::a directory with a long name", "::EFI", "::EFI/BOOT")
	_, err := img.readUKI()
	wantError(t, err, "BOOTX64.EFI: file does not exist")
	// Enough names to make the directory span clusters that are not neighbours.
	for i := range 8 {
		run(t, "mcopy", "-i", img.esp(), file, "::EFI/BOOT/a rather long name "+strconv.Itoa(i))
	}
	run(t, "mcopy", "-i", img.esp(), file, "::EFI/BOOT/BOOTX64.EFI")
	if !bytes.Equal(must(img.readUKI())(t), want) {
		t.Error("ReadUKI reads other bytes than mcopy wrote")
	}
}

func TestBytesDependOnlyOnTheArguments(t *testing.T) {
	uki := noise(3 * mib)
	content := func(seed string) []byte { return must(os.ReadFile(newImage(t, 70*mib, "amd64", seed, uki).Name()))(t) }
	first := content("a")
	local := time.Local
	defer func() { time.Local = local }()
	time.Local = time.FixedZone("far east", 14*60*60)
	defer syscall.Umask(syscall.Umask(0o077))
	for _, epoch := range []string{"", "86400", "not a number"} {
		t.Setenv("SOURCE_DATE_EPOCH", epoch)
		var again []byte
		synctest.Test(t, func(t *testing.T) { // its clock is in the year 2000
			again = must(os.ReadFile(newImage(t, 70*mib, "amd64", "a", uki).Name()))(t)
		})
		if !bytes.Equal(first, again) {
			t.Errorf("with another clock, zone and umask, and SOURCE_DATE_EPOCH=%q, the disk differs", epoch)
		}
	}
	const block = 512 << 10
	changed, other := 0, content("b")
	for at := 0; at < len(first); at += block {
		if !bytes.Equal(first[at:at+block], other[at:at+block]) {
			changed++
		}
	}
	if changed != 3 {
		t.Errorf("new ids change %d blocks, want 3: each table and the ESP's boot sector", changed)
	}
}

func TestWriteLeavesTheRootAlone(t *testing.T) {
	uki := noise(espCapacity(espStep))
	img := newImage(t, 67*mib, "amd64", "a", uki)
	want, got := noise(img.layout.RootSize), make([]byte, img.layout.RootSize)
	must(img.WriteAt(want, img.layout.RootOffset))(t)
	if err := Write(img.File, img.layout, img.ids, "amd64", uki); err != nil {
		t.Fatal(err)
	}
	must(img.ReadAt(got, img.layout.RootOffset))(t)
	if !bytes.Equal(got, want) {
		t.Error("Write changed the root partition")
	}
}

func TestIDsAreDistinctUUIDs(t *testing.T) {
	seen := map[uuid.UUID]bool{}
	for _, seed := range []string{"", "a"} {
		ids := NewIDs([]byte(seed))
		for _, id := range []uuid.UUID{ids.Disk, ids.ESP, ids.Root, ids.RootFS} {
			if seen[id] || id.Version() != 4 || id.Variant() != uuid.RFC4122 {
				t.Errorf("%s is repeated, or not a version 4 UUID", id)
			}
			seen[id] = true
		}
	}
}

func TestPlan(t *testing.T) {
	l := must(Plan(2048*mib, 40*mib))(t)
	if small := must(Plan(2048*mib, 1))(t); small != l {
		t.Errorf("the layout depends on the UKI: %+v and %+v", small, l)
	}
	if l.RootSize+Overhead(40*mib) != l.Size {
		t.Errorf("Overhead gives %d for %+v", Overhead(40*mib), l)
	}
	for text, sizes := range map[string][2]int64{
		"whole number of MiB": {1<<30 + 512, 1},
		"raise disk.size":     {Overhead(1), 1},
		"limit is 2048 MiB":   {1 << 40, 1 << 62},
	} {
		_, err := Plan(sizes[0], sizes[1])
		wantError(t, err, text)
	}
}

func TestWriteRefusesWhatDoesNotFit(t *testing.T) {
	img := newImage(t, 70*mib, "amd64", "a", noise(1))
	wantError(t, Write(img.File, img.layout, img.ids, "s390x", noise(1)), `"s390x"`)
	wantError(t, Write(img.File, img.layout, img.ids, "amd64", make([]byte, espStep)), "partition of 64 MiB")
	wantError(t, Write(img.File, must(Plan(80*mib, 1))(t), img.ids, "amd64", noise(1)), "the layout is for")
}

func TestEnlargeSatisfiesSgdisk(t *testing.T) {
	const size, newSize = 70 * mib, 96 * mib
	img := newImage(t, size, "amd64", "a", noise(1000))
	before := must(Read(img, size))(t)
	for _, p := range must(Enlarge(img, size, newSize))(t) {
		must(img.WriteAt(p.Data, p.Offset))(t)
	}
	if out := run(t, "sgdisk", "-v", img.Name()); !strings.HasPrefix(strings.TrimSpace(out), "No problems found") {
		t.Errorf("sgdisk -v:\n%s", out)
	}
	if after := must(Read(img, newSize))(t); !reflect.DeepEqual(after, before) {
		t.Errorf("the table was %+v, and is now %+v", before, after)
	}
	if problems := check(t, img, newSize, img.ids); problems != "" {
		t.Error(problems)
	}
}
