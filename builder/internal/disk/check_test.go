package disk

import (
	"bytes"
	"context"
	"encoding/hex"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
)

// sparseReader reads everything, except the holes of a memDisk.
type sparseReader struct{ io.ReaderAt }

var zeroPage [pageSize]byte

func (r sparseReader) FirstNonZero(_ context.Context, start, end int64) (int64, error) {
	m, inMemory := r.ReaderAt.(*memDisk)
	buffer := make([]byte, min(pageSize, end-start))
	for at := start; at < end; at += pageSize - at%pageSize {
		if inMemory && m.pages[at/pageSize] == nil {
			continue
		}
		part := buffer[:min(pageSize-at%pageSize, end-at)]
		if _, err := r.ReadAt(part, at); err != nil {
			return 0, err
		}
		if !bytes.HasPrefix(zeroPage[:], part) {
			return at + int64(len(part)-len(bytes.TrimLeft(part, "\x00"))), nil
		}
	}
	return end, nil
}

// check returns what Read and Check find wrong, or "".
func check(t *testing.T, r io.ReaderAt, size int64, ids IDs) string {
	table, err := Read(r, size)
	if err != nil {
		return err.Error()
	}
	var problems []string
	report := func(p string) { problems = append(problems, p) }
	if err := table.Check(t.Context(), sparseReader{r}, size, ids.ESPSerial, report); err != nil {
		return err.Error()
	}
	return strings.Join(problems, "\n")
}

// The fixture of the first release has these. The other kinds of disk take them too.
var (
	fixtureIDs = NewIDs([]byte("0.1.0"))
	fixtureUKI = append([]byte("MZ"), make([]byte, 1298)...)
)

const fixtureSize = 2048 * mib

func firstReleaseDisk(t *testing.T) *memDisk {
	m := newMemDisk(fixtureSize)
	for line := range strings.Lines(string(must(os.ReadFile("testdata/disk-0.1.0.txt"))(t))) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		offsets, digits, _ := strings.Cut(line, ":")
		data := must(hex.DecodeString(strings.Join(strings.Fields(digits), "")))(t)
		for offset := range strings.FieldsSeq(offsets) {
			must(m.WriteAt(data, must(strconv.ParseInt(offset, 16, 64))(t)))(t)
		}
	}
	return m
}

func diskWithLayout(t *testing.T, l Layout) *memDisk {
	m := newMemDisk(fixtureSize)
	if err := Write(m, l, fixtureIDs, "amd64", fixtureUKI); err != nil {
		t.Fatal(err)
	}
	return m
}

func currentDisk(t *testing.T) *memDisk { return diskWithLayout(t, must(Plan(fixtureSize, 1))(t)) }

// rearrangedDisk stands for a later writer. It has clusters of 4 KiB, the file before its directories, and the label last.
func rearrangedDisk(t *testing.T) *memDisk {
	l := must(Plan(fixtureSize, 300*mib))(t)
	m := diskWithLayout(t, l)
	fsys := must(fat32.Read(file.New(m, false), l.ESPSize, l.ESPOffset, sectorSize))(t)
	for _, name := range []string{"/EFI/BOOT/BOOTX64.EFI", "/EFI/BOOT", "/EFI"} {
		must(0, fsys.Remove(name))(t)
	}
	v := must(openVolume(m, Partition{Offset: l.ESPOffset, Size: l.ESPSize}))(t)
	must(m.WriteAt(make([]byte, 3*v.clusterSize()), v.clusterOffset(3)))(t)

	must(must(fsys.OpenFile("/GAP", os.O_CREATE|os.O_RDWR))(t).Write([]byte{0}))(t)
	must(0, fsys.Mkdir("/EFI/BOOT"))(t)
	must(0, fsys.Remove("/GAP"))(t)
	must(0, addUKI(fsys, "/EFI/BOOT/BOOTX64.EFI", fixtureUKI))(t)
	root := m.piece(v.clusterOffset(v.boot.RootCluster), 2*dirEntrySize)
	must(m.WriteAt(slices.Concat(root.Data[dirEntrySize:], root.Data[:dirEntrySize]), root.Offset))(t)
	return m
}

var diskKinds = map[string]func(*testing.T) *memDisk{"0.1.0": firstReleaseDisk, "current": currentDisk, "rearranged": rearrangedDisk}

func (m *memDisk) flip(at int64, bits byte) {
	b := m.piece(at, 1).Data
	m.write([]byte{b[0] ^ bits}, at)
}

// sweep returns the offsets to flip: every byte of each 32 that are not all zero,
// and both ends and a sample of every region.
func sweep(t *testing.T, m *memDisk, table *Table, rng *rand.Rand) []int64 {
	offsets := map[int64]bool{}
	for number, page := range m.pages {
		for i := range int64(pageSize) {
			if [32]byte(page[i&^31:]) != [32]byte{} {
				offsets[number*pageSize+i] = true
			}
		}
	}
	// The boundaries come from the format, not from the code under test, so that a range that Check forgets shows.
	v, esp := must(openVolume(m, table.ESP))(t), table.ESP
	edges := []int64{0, 512, 1024, primaryGPTSize, v.fatOffset(0), v.fatOffset(1), esp.Offset + esp.Size}
	for i := range 9 {
		edges = append(edges, v.sectorOffset(int64(i)), v.clusterOffset(uint32(firstCluster+i)))
	}
	slices.Sort(edges)
	afterRoot := []int64{table.Root.Offset + table.Root.Size, fixtureSize - backupGPTSize, fixtureSize - 512, fixtureSize}
	for _, edges := range [][]int64{edges, afterRoot} {
		for i, end := range edges[1:] {
			offsets[edges[i]], offsets[end-1] = true, true
			for range 8 {
				offsets[edges[i]+rng.Int64N(end-edges[i])] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(offsets))
}

func TestEveryFlippedByteIsFound(t *testing.T) {
	for kind, newDisk := range diskKinds {
		t.Run(kind, func(t *testing.T) {
			m, rng := newDisk(t), rand.New(rand.NewPCG(1, 2))
			table := must(Read(m, fixtureSize))(t)
			// The UKI's own checks answer for its content.
			intact := func() bool {
				return check(t, m, fixtureSize, fixtureIDs) == "" && bytes.Equal(must(table.ReadUKI(m))(t), fixtureUKI)
			}
			if !intact() {
				t.Fatalf("the disk does not pass: %s", check(t, m, fixtureSize, fixtureIDs))
			}
			for _, at := range sweep(t, m, table, rng) {
				bits, hadPage := byte(1)<<rng.IntN(8), m.pages[at/pageSize] != nil
				m.flip(at, bits)
				if intact() {
					t.Errorf("the bits %#x of byte %#x may be flipped", bits, at)
				}
				m.flip(at, bits)
				if !hadPage {
					delete(m.pages, at/pageSize)
				}
			}
		})
	}
}

func TestCheckFindsEditsToBothCopies(t *testing.T) {
	m := currentDisk(t)
	v := must(openVolume(m, must(Read(m, fixtureSize))(t).ESP))(t)
	const backup = 6 * sectorSize
	fatSize := v.fatOffset(1) - v.fatOffset(0)
	for name, c := range map[string]struct{ at, distance int64 }{
		"serial number":     {v.sectorOffset(0) + 67, backup},
		"label":             {v.sectorOffset(0) + 71, backup},
		"boot code":         {v.sectorOffset(0) + 200, backup},
		"free count":        {v.sectorOffset(1) + 488, backup},
		"allocated cluster": {v.fatOffset(0) + 1000*fatEntrySize, fatSize},
		"dirty flag":        {v.fatOffset(0) + 7, fatSize},
	} {
		m := currentDisk(t)
		m.flip(c.at, 8)
		m.flip(c.at+c.distance, 8)
		if check(t, m, fixtureSize, fixtureIDs) == "" {
			t.Errorf("the %s may be changed", name)
		}
	}
}

func TestPartitionTablesAreThoseOfTheFirstRelease(t *testing.T) {
	old, current := firstReleaseDisk(t), currentDisk(t)
	for _, offset := range []int64{0, fixtureSize - margin} {
		if !bytes.Equal(old.piece(offset, margin).Data, current.piece(offset, margin).Data) {
			t.Errorf("the MiB at %d differs", offset)
		}
	}
}
